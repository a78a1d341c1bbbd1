//! The moments of a non-linear problem, by Monte Carlo. The first numbers of each draw, which are
//! those of `[random]` and of the start's leading modes, form a Latin hypercube.

use latentfem_lang::normal_quantile;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::paths::{self, Paths};
use super::refine::{Moment, Simulation, difference};
use super::{BUDGET, Solved};
use crate::Options;
use crate::error::Result;
use crate::infer::Posterior;
use crate::options::{Purpose, normal};
use crate::output::{Fields, Layer};
use crate::resolution::{Direction, Resolution, check_memory};

const SAMPLES: [f64; 2] = [128.0, 4096.0];
const STRATIFIED: usize = 32;
/// Roughly the seconds that all the paths may take, unless that leaves too few.
const SECONDS: f64 = 6.0 * BUDGET;

struct Sampler<'a> {
    simulation: Simulation<'a>,
    posterior: &'a Posterior,
    options: &'a Options,
}

pub(super) fn solve(
    simulation: Simulation,
    first: Resolution,
    posterior: &Posterior,
    options: &Options,
) -> Result<Solved> {
    let (study, sampler) = (simulation.study, Sampler { simulation, posterior, options });
    let typical =
        Simulation { budget: SECONDS / SAMPLES[0], ..simulation }.converge(first, Moment::Mean)?;
    let (mut resolution, mut errors) = (typical.resolution, [typical.error, None]);
    let blank = |resolution: Resolution| {
        Fields::new(study, simulation.grid.places(study, resolution.cells))
    };
    let mut directions = Resolution::open_directions(study);
    directions.retain(|&own| {
        !paths::is_finite(study) && (own == Direction::Time || !study.system().is_rough())
    });
    // Noise stirs up what a quiet path does not, so the sd is compared too, as far as sampling can tell.
    let (fields, samples) = loop {
        let finer =
            directions.iter().fold(resolution, |finer, &direction| finer.refined(direction, 2));
        if finer == resolution || paths::work(study, finer) * SAMPLES[0] > SECONDS {
            let samples = sampler.count(resolution);
            break (sampler.sample(resolution, samples, blank(resolution))?, samples);
        }
        let samples = sampler.count(finer);
        let coarse = sampler.sample(resolution, samples, blank(finer))?;
        let fields = sampler.sample(finer, samples, blank(finer))?;
        let change = difference(coarse.layer("sd"), fields.layer("sd"), &fields, 0);
        let is_settled = change < 4.0 / (samples as f64).sqrt();
        (resolution, errors[1]) = (finer, (!is_settled).then_some(change));
        if is_settled {
            break (fields, samples);
        }
    };
    Ok(Solved { fields, resolution, errors, samples: Some(samples), dropped: None })
}

impl Sampler<'_> {
    fn count(&self, resolution: Resolution) -> usize {
        let study = self.simulation.study;
        let usual =
            (SECONDS / 2.0 / paths::work(study, resolution)).clamp(SAMPLES[0], SAMPLES[1]) as usize;
        study.method().samples.map_or(usual, |samples| samples.0.max(2))
    }

    /// For each of the first numbers, its value in each draw: the middles of equally likely strata,
    /// stretched to a variance of one.
    fn strata(&self, samples: usize) -> Vec<Vec<f64>> {
        let middles = Vec::from_iter(
            (0..samples).map(|i| normal_quantile((i as f64 + 0.5) / samples as f64)),
        );
        let sd = (middles.iter().map(|z| z * z).sum::<f64>() / samples as f64).sqrt();
        let random = &mut self.options.random(Purpose::Starts, 0);
        let shuffled = |_| {
            let mut values = Vec::from_iter(middles.iter().map(|z| z / sd));
            values.shuffle(random);
            values
        };
        (0..STRATIFIED).map(shuffled).collect()
    }

    fn sample(&self, resolution: Resolution, samples: usize, mut fields: Fields) -> Result<Fields> {
        let (study, wanted, wave) =
            (self.simulation.study, self.options.draws, 4 * rayon::current_num_threads());
        check_memory(paths::memory(study, resolution, fields.width * (1 + (wanted + wave) / 4)))?;
        let (paths, strata) =
            (Paths::new(study, resolution, &fields.places)?, self.strata(samples));
        let draw = |index: usize| {
            let (sample, random) =
                (&self.posterior.sample, &mut self.options.random(Purpose::Draws, index));
            let unknowns =
                sample.get(index % sample.len().max(1)).unwrap_or(&self.posterior.estimate);
            let mut first = strata.iter().filter_map(|values| values.get(index).copied());
            paths.draw(unknowns, &mut || first.next().unwrap_or_else(|| normal(random)))
        };
        let zeros =
            study.evidence.records.iter().map(|own| vec![0.0; own.times.len() * fields.width]);
        let (mut means, mut squares): (Layer, Layer) = (zeros.clone().collect(), zeros.collect());
        for indices in Vec::from_iter(0..samples.max(wanted)).chunks(wave) {
            for (&index, drawn) in
                indices.iter().zip(indices.par_iter().map(|&own| draw(own)).collect::<Vec<_>>())
            {
                let drawn = drawn?;
                let sums = means.iter_mut().flatten().zip(squares.iter_mut().flatten());
                for ((mean, square), value) in
                    sums.zip(drawn.iter().flatten()).filter(|_| index < samples)
                {
                    let change = value - *mean;
                    *mean += change / (index + 1) as f64;
                    *square += change * (value - *mean);
                }
                fields.draws.extend((index < wanted).then_some(drawn));
            }
        }
        squares.iter_mut().flatten().for_each(|square| *square = (*square / samples as f64).sqrt());
        fields.layers = vec![("mean", means), ("sd", squares)];
        Ok(fields)
    }
}
