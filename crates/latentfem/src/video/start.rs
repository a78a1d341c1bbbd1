//! Where training starts. The geometric networks' first codes follow the field well enough to
//! search the constants' whole priors, which keeps training off a harmonic.

use latentfem_kalman::Wanted;
use latentfem_kalman::approximate::Kind;
use latentfem_lang::Prior;
use latentfem_lang::schema::Network;

use super::aim::{aim, imitate};
use super::coder::{Coder, Scale};
use super::gauge::Gauge;
use super::orient::orient;
use super::{Design, Footage, Guess, cost, is_model_noise, known, modes, refine};
use crate::Options;
use crate::error::Result;
use crate::infer::{Coordinates, levels};
use crate::input::Record;
use crate::linalg::{mean, variance};
use crate::options::Purpose;
use crate::resolution::Resolution;
use crate::statespace::{Choice, StateSpace, is_dear, is_linear};

/// The first noise levels, as a share of the field's spread.
const FIRST_NOISE: f64 = 0.1;
/// The points tried for each constant.
const SCAN: usize = 48;
/// The cost of one gradient in the search.
const BUDGET: f64 = 0.004;
const MOST_FRAMES: usize = 2000;

/// What the equations alone say of the latent values.
pub(super) struct Expectation {
    pub scales: Vec<Scale>,
    /// Whether a start, a boundary or a source gives them a known shape.
    pub is_shaped: bool,
}

pub(super) fn expectation(
    footage: Footage,
    resolution: Resolution,
    depth: usize,
) -> Result<Expectation> {
    let Footage { study, reel, .. } = footage;
    let mut records = cost::affordable(study, &study.evidence.records, resolution, 10.0 * BUDGET);
    let readings = records.iter().flat_map(Record::readings);
    let sensed: Vec<f64> =
        readings.filter(|r| !reel.channels.contains(&r.1) && !r.2.is_nan()).map(|r| r.2).collect();
    records.iter_mut().for_each(|record| record.values.fill(f64::NAN));
    let mut values = Coordinates::typical(study.problem());
    let unknowns = values.iter_mut().zip(&study.problem().unknowns);
    unknowns
        .filter(|(_, unknown)| unknown.prior == Prior::NoiseLevel)
        .for_each(|(value, _)| *value = 0.0);
    let choice = match study.problem().axes.len() {
        // Along a chaotic path a tangent's variance grows without end.
        0 if !is_linear(study) => Choice::plain(Kind::Ensemble { members: 64 }),
        _ => Choice::of(study, resolution.cells),
    };
    let space = StateSpace::under(choice, study, &study.evidence.channels, &records, resolution)?;
    let mut parts = vec![vec![]; depth];
    for (record, moments) in records
        .iter()
        .zip(space.estimate(&values, &Wanted { probes: &[], smoothed: false, variances: true })?)
    {
        let readings = record
            .channels
            .iter()
            .zip(moments.reading_means.into_iter().zip(moments.reading_variances));
        for (&channel, moments) in readings.filter(|(channel, _)| reel.is_latent(**channel)) {
            parts[(channel as usize - reel.channels.start) % depth].push(moments);
        }
    }
    let (mut is_shaped, sites) = (false, reel.channels.len() / depth);
    let scale = |part: &Vec<(f64, f64)>| {
        let (means, sensed) = (part.iter().map(|moments| moments.0), sensed.iter().copied());
        let (shape, doubt) = (variance(means.clone()), mean(part.iter().map(|moments| moments.1)));
        let from_prior = Scale { centre: mean(means), spread: (shape + doubt).sqrt() };
        let from_sensors = Scale { centre: mean(sensed.clone()), spread: variance(sensed).sqrt() };
        let usable =
            |scale: &Scale| scale.spread.is_finite() && scale.spread > 1e-9 * scale.centre.abs();
        let at_first = mean(part.iter().take(sites).map(|moments| moments.1));
        let shaped = shape > doubt.min(at_first) && usable(&from_prior);
        is_shaped |= shaped;
        let choices = if shaped { [from_prior; 2] } else { [from_sensors, from_prior] };
        choices.into_iter().find(usable).unwrap_or(Scale { spread: 1.0, ..from_prior })
    };
    let scales = parts.iter().map(scale).collect();
    Ok(Expectation { scales, is_shaped })
}

pub(super) fn start(
    footage: Footage,
    coder: &mut Coder,
    resolution: Resolution,
    options: &Options,
) -> Result<Guess> {
    let study = footage.study;
    let records = cost::affordable(study, &study.evidence.records, resolution, BUDGET);
    let spread = mean(coder.scales.iter().map(|scale| scale.spread));
    let levels =
        levels(study, &study.evidence.channels, &records, resolution, FIRST_NOISE * spread)?;
    let coordinates = Coordinates::new(study.problem(), &levels);
    let mut guess = Guess { point: vec![0.0; coordinates.len()], coordinates, levels, resolution };
    if coder.design.is_geometric() {
        let random = &mut options.random(Purpose::Weights, 1);
        let trunk = aim(coder, &footage.film.frames, random)?;
        let (mut records, mut room) = (footage.excerpt(coder, resolution, BUDGET), MOST_FRAMES);
        records.retain_mut(|record| {
            // A livelier stretch has room of its own.
            room = if record.continues { MOST_FRAMES } else { room };
            *record = record.stretch(0..record.times.len().min(room));
            room -= record.times.len();
            !record.times.is_empty()
        });
        if coder.design.latent() == 1
            && is_linear(study)
            && let Some((frames, codes)) =
                modes::motion(footage, coder, &trunk, &records, &guess, options)?
        {
            if Design::is_balanced(study, footage.film) {
                let unrelated =
                    modes::unrelated(coder.pixels(&footage.film.frames), &frames, &codes);
                coder.scene.ignore(&unrelated);
            }
            let (centre, sd) =
                (mean(codes.iter().copied()), variance(codes.iter().copied()).sqrt());
            let codes = Vec::from_iter(codes.iter().map(|code| (code - centre) / sd));
            imitate(coder, &footage.film.frames, (&frames, &codes), 0.01, random);
        }
        known::teach(footage, coder, &guess, random)?;
        if coder.design.network == Network::Objects && !is_linear(study) {
            let few = cost::affordable(study, &records, resolution, BUDGET / 4.0);
            orient(footage, &few, coder, &guess, options)?;
        }
        footage.reel.encode(&mut records, coder, footage.film)?;
        search(
            footage,
            &Vec::from_iter(records.iter().map(Record::present)),
            coder,
            &mut guess,
            options,
        )?;
    }
    Ok(guess)
}

/// Scans the constants' priors and climbs from the best points, for each sign of each scale.
fn search(
    footage: Footage,
    records: &[Record],
    coder: &mut Coder,
    guess: &mut Guess,
    options: &Options,
) -> Result<()> {
    let (cells, is_dear) = (guess.resolution.cells, is_dear(footage.study, guess.resolution.cells));
    let coarse = Resolution {
        cells: if is_dear && footage.study.problem().axes.len() > 1 {
            cells.div_ceil(2)
        } else {
            cells
        },
        ..guess.resolution
    };
    let (scanned, rounds) = if is_dear { (SCAN / 4, 1) } else { (SCAN, 2) };
    let attempt = |signs: &[f64]| {
        let mut gauge = Gauge::new(footage, records, guess, &coder.scales, signs)?;
        // Free model noise would explain rough first codes better than any constants do.
        let (unknowns, values) = (&footage.study.problem().unknowns, guess.values());
        gauge.coordinates = gauge.coordinates.fixing(|index| {
            unknowns.get(index).filter(|unknown| is_model_noise(unknown)).map(|_| values[index])
        });
        let space = gauge.space(coarse)?;
        let (objective, open) = (gauge.objective(&space), gauge.constants());
        let random = &mut options.random(Purpose::Starts, 0);
        let mut from = |centre: &[f64]| {
            objective.climb(
                &objective.scan(centre, &open, scanned * open.len().min(4), random)?[0].point,
                rounds,
            )
        };
        // The first scan is blurred by a gain and an offset that are still wrong.
        let first = from(&gauge.point(&guess.values()))?;
        let peak = from(&first.point)?;
        Ok::<_, crate::Error>((gauge, peak))
    };
    let mut signs = vec![1.0; coder.scales.len()];
    let mut best = attempt(&signs)?;
    for flipped in 0..signs.len() {
        signs[flipped] = -1.0;
        match attempt(&signs)? {
            other if other.1.value > best.1.value => best = other,
            _ => signs[flipped] = 1.0,
        }
    }
    let (gauge, peak) = best;
    let refined = refine::refine(&gauge, peak.point, coarse, refine::Aim::Training)?;
    let values = gauge.apply(&refined.point, &mut coder.scales);
    // The noise levels start afresh: those of the first codes say little of the trained ones.
    let spread = mean(coder.scales.iter().map(|scale| scale.spread.abs()));
    let study = footage.study;
    guess.resolution = Resolution { cells, ..refined.resolution };
    guess.levels =
        levels(study, &study.evidence.channels, records, guess.resolution, FIRST_NOISE * spread)?;
    guess.coordinates = Coordinates::new(study.problem(), &guess.levels);
    guess.point = guess.coordinates.point(&values);
    let unknowns = guess.point.iter_mut().zip(&study.problem().unknowns);
    unknowns
        .filter(|(_, unknown)| unknown.prior.is_noise())
        .for_each(|(coordinate, _)| *coordinate = 0.0);
    Ok(())
}
