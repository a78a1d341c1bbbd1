//! The evidence lower bound of a batch of windows, and its gradient. For frames y and codes x,
//!
//! ```text
//! ELBO = log p(y | x) − log q(x | y) + log p(x),    x = mean(y) + sd(y) ε
//! ```
//!
//! where p(x) is the filter's marginal likelihood. The three autoencoder models differ in p(x) alone.

use latentfem_data::Frames;
use latentfem_nn::{Batch, Learner};

use super::coder::Coder;
use super::lessons::Lessons;
use super::windows::{UNREAD, Window};
use crate::error::Result;
use crate::input::Carried;
use crate::options::{Random, normal};
use crate::statespace::StateSpace;

/// Half of ln(2πe).
const UNIT_ENTROPY: f64 = 1.418_938_533_204_672_7;
const LOG_VARIANCES: [f32; 2] = [-24.0, 8.0];

pub(super) struct Elbo<'a> {
    pub frames: &'a Frames,
    pub windows: Vec<Window>,
    /// With a record for each window.
    pub space: StateSpace,
    /// In place of the filter's own gradient.
    pub lessons: Option<Lessons>,
    /// The encoder and the decoder, with the loss's gradients. The decoder's is not weighted.
    pub networks: [Box<dyn Learner>; 2],
}

/// Sums over frames.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Terms {
    pub frames: f64,
    /// −log p(y | x).
    pub pixels: f64,
    /// log q(x | y) − log p(x).
    pub physics: f64,
}

impl Terms {
    pub fn add(&mut self, other: Self) {
        *self = Self {
            frames: self.frames + other.frames,
            pixels: self.pixels + other.pixels,
            physics: self.physics + other.physics,
        };
    }

    /// For each frame. NaN if there are none.
    pub fn elbo(self) -> f64 {
        -(self.pixels + self.physics) / self.frames
    }
}

impl<'a> Elbo<'a> {
    pub fn new(coder: &Coder, frames: &'a Frames, windows: Vec<Window>, space: StateSpace) -> Self {
        let networks =
            [0, 1].map(|own| coder.processor.learner(&coder.networks[own], frames.len()));
        Self { frames, windows, space, lessons: None, networks }
    }

    /// The terms at one draw of the codes. With a `weight`, also the gradient of
    /// weight × pixels + physics; for the unknowns, that of log p(x) is returned.
    pub fn evaluate(
        &mut self,
        coder: &Coder,
        unknowns: &[f64],
        batch: &[usize],
        weight: Option<f64>,
        random: &mut Random,
    ) -> Result<(Terms, Vec<f64>)> {
        let Self { frames, windows, space, lessons, networks: [encoder, decoder] } = self;
        let list: Vec<usize> =
            batch.iter().flat_map(|&window| &windows[window].frames).copied().collect();
        let inputs = Batch { frames: &list, fill: &coder.input(frames, &list) };
        let mut outputs = encoder.forward(inputs)?;

        let slots = || {
            batch.iter().enumerate().flat_map(|(member, &window)| {
                windows[window].slots.iter().map(move |&slot| (member, slot))
            })
        };
        let (mut codes, mut jitters, mut entropy) = (vec![], vec![], 0.0);
        let log_spread =
            crate::linalg::mean(coder.scales.iter().map(|scale| scale.spread.abs().ln()));
        for (((mean, log_variance), scale), (member, slot)) in
            coder.moments(&outputs).zip(coder.each_scale()).zip(slots())
        {
            let log_sd = 0.5 * log_variance.clamp(LOG_VARIANCES[0], LOG_VARIANCES[1]);
            let jitter = log_sd.exp() * normal(random) as f32;
            jitters.push(jitter);
            codes.push(mean + jitter);
            if slot != UNREAD {
                space.readings_mut(batch[member])[slot as usize] =
                    scale.centre + scale.spread * f64::from(mean + jitter);
                entropy += f64::from(log_sd) + log_spread + UNIT_ENTROPY;
            }
        }
        let target = |index: usize, values: &mut [f32]| {
            coder.pixels(frames).fill(list[index], values);
            coder.scene.mask(values)
        };
        let (targets, mut score) = (Batch { fill: &target, ..inputs }, None);
        let filter = &mut || {
            score = Some(match lessons {
                Some(lessons) => Ok(lessons.score(space, batch)),
                None => space.exact().expect("other filters give lessons").score(unknowns, batch),
            })
        };
        let fit = decoder.reconstruct(&codes, coder.design.likelihood, targets, filter)?;
        let score = score.expect("the filter has run")?;
        let terms = Terms {
            frames: list.len() as f64,
            pixels: fit.loss,
            physics: -entropy - score.log_likelihood,
        };

        if let Some(weight) = weight {
            let group = coder.design.code().channels;
            let places = outputs.chunks_mut(2 * group).map(|place| place.split_at_mut(group));
            let pairs =
                places.flat_map(|(means, log_variances)| means.iter_mut().zip(log_variances));
            let draws = fit.d_inputs.iter().zip(&jitters).zip(coder.each_scale().zip(slots()));
            for ((mean, log_variance), ((d_code, jitter), (scale, (member, slot)))) in
                pairs.zip(draws)
            {
                let by_reading = score.by_reading[member].get(slot as usize);
                *mean = (weight * f64::from(*d_code)
                    - by_reading.map_or(0.0, |slope| slope * scale.spread))
                    as f32;
                *log_variance = 0.5 * (*mean * jitter - f32::from(by_reading.is_some()));
            }
            encoder.backward(inputs, &outputs)?;
        }
        Ok((terms, score.by_unknown))
    }

    /// The state that the filter reaches in each of these windows that another follows.
    pub fn ends(&self, unknowns: &[f64], batch: &[usize]) -> Result<Vec<(usize, Carried)>> {
        let leading =
            Vec::from_iter(batch.iter().copied().filter(|&own| self.windows[own].leads_on));
        let ends = self.space.filter(unknowns, &leading)?.into_iter().map(|record| record.end);
        Ok(leading.into_iter().zip(ends).collect())
    }

    pub fn set_start(&mut self, window: usize, start: &Carried) {
        self.lessons.iter_mut().for_each(|lessons| lessons.set_start(window, start));
        self.space.set_start(window, start.clone());
    }
}

#[cfg(test)]
mod tests {
    use latentfem_nn::{Processor, State};
    use rand::SeedableRng;

    use super::*;
    use crate::input::{Needs, Study};
    use crate::resolution::Resolution;
    use crate::video::coder::Scale;
    use crate::video::{Design, Reel, windows};
    use crate::{Options, examples};

    #[test]
    fn the_gradient_matches_central_differences() {
        check_gradient(&Processor::default());
    }

    #[test]
    #[cfg(feature = "gpu")]
    fn it_does_so_on_a_gpu() {
        check_gradient(&Processor::gpu(None).unwrap());
    }

    fn check_gradient(processor: &Processor) {
        const WEIGHT: f64 = 0.3;
        let folder = tempfile::tempdir().unwrap();
        let example = examples::find("wave-one-clip").unwrap();
        let problem = example.write(folder.path(), &Options::default()).unwrap();
        for network in ["mesh", "cnn"] {
            let problem = problem.clone().set(format!("method.video.network={network}"));
            let mut study = Study::read(&problem, Needs::Readings(None)).unwrap();
            let film = study.film.take().unwrap();
            let design = Design::new(&study, &film).unwrap();
            let reel = Reel::attach(&mut study.evidence, &film, &design);
            let (scales, random) =
                (vec![Scale { centre: 0.2, spread: -0.4 }], || Random::seed_from_u64(3));
            let mut coder = Coder::new(design, &film.frames, scales, &mut random()).unwrap();
            coder.processor = processor.clone();
            // Black pixels and biases of zero would put the ReLUs exactly on their corners.
            let (weights, jitter) = (
                coder.networks.iter_mut().flat_map(|network| network.weights_mut()),
                &mut random(),
            );
            weights.for_each(|weight| *weight += 0.02 * normal(jitter) as f32);
            let (windows, records) = windows::cut(&study, &film, &reel);
            let resolution = Resolution::first(&study, &records, 32);
            let space =
                StateSpace::new(&study, &study.evidence.channels, &records, resolution).unwrap();
            let (mut elbo, unknowns) =
                (Elbo::new(&coder, &film.frames, windows, space), [4.0, 0.3, 0.5, 0.3]);
            elbo.evaluate(&coder, &unknowns, &[0], Some(WEIGHT), &mut random()).unwrap();
            let gradients = elbo.networks.each_ref().map(|network| network.gradient().unwrap());
            for (index, (gradient, factor)) in gradients.into_iter().zip([1.0, WEIGHT]).enumerate()
            {
                let weights = coder.networks[index].weights();
                // Along the gradient itself, where f32 leaves the difference most digits.
                let norm = gradient.iter().map(|slope| slope * slope).sum::<f32>().sqrt();
                let [below, above] = [-1e-3, 1e-3].map(|step| {
                    let moved = weights.iter().zip(&gradient);
                    let moved = moved.map(|(weight, slope)| weight + step * slope / norm);
                    elbo.networks[index].restore(&State::new(moved.collect()));
                    let (terms, _) =
                        elbo.evaluate(&coder, &unknowns, &[0], None, &mut random()).unwrap();
                    WEIGHT * terms.pixels + terms.physics
                });
                elbo.networks[index].restore(&State::new(weights.into()));
                let ratio = (above - below) / 2e-3 / (factor * f64::from(norm));
                assert!((ratio - 1.0).abs() < 2e-3, "{network} {index}: {ratio}");
            }
        }
    }
}
