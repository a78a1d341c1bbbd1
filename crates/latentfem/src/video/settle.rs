//! The constants and their intervals, from the trained encoder's readings.

use latentfem_lang::Prior;

use super::anchors::is_transport;
use super::coder::{Coder, Scale};
use super::gauge::Gauge;
use super::readings::Reel;
use super::refine::{Aim, Refined, refine};
use super::{Footage, Guess};
use crate::Options;
use crate::error::Result;
use crate::infer::{Axes, Posterior, Z95, covariance, newton_step, stretch, student};
use crate::input::Record;
use crate::linalg::{mean, moved};
use crate::options::Purpose;
use crate::resolution::Resolution;

/// The cost of one gradient. More readings would not narrow the intervals, which the encoder's and
/// the scheme's errors then set.
const BUDGET: f64 = 0.02;

/// The encoder's values are taken to be bent by this share of their scatter about the model: a larger
/// one if they were straightened, which holds only as well as the first frames show the rest.
const BENDS: [f64; 2] = [0.25, 0.75];
/// With no anchor they may be bent by a share of their spread: a larger one if the equation only
/// carries values along, and so cannot straighten them.
const FREE_BENDS: [f64; 2] = [0.1, 0.3];

pub(super) fn settle(
    footage: Footage,
    coder: &mut Coder,
    guess: &Guess,
    is_anchored: bool,
    options: &Options,
) -> Result<(Posterior, Resolution)> {
    let (study, trained) = (footage.study, guess.values());
    let unknowns = &study.problem().unknowns;
    let is_learned =
        |unknown: &latentfem_lang::Unknown| matches!(unknown.prior, Prior::Learn { .. });
    if unknowns.is_empty()
        || unknowns.len() > super::gauge::MOST_LEARNED && unknowns.iter().all(is_learned)
    {
        return Ok((Posterior::exactly(trained), guess.resolution));
    }
    let mut records = footage.excerpt(coder, guess.resolution, BUDGET);
    footage.reel.encode(&mut records, coder, footage.film)?;
    let records: Vec<Record> = records.iter().map(Record::present).collect();
    let signs = vec![1.0; if coder.design.is_geometric() { coder.scales.len() } else { 0 }];
    let gauge = Gauge::new(footage, &records, guess, &coder.scales, &signs)?;
    let before = gauge.point(&trained);
    let peak = gauge.objective(&gauge.space(guess.resolution)?).climb(&before, 4)?;
    let constants = gauge.constants();
    // The encoder was shaped by the constants of training, so it may be off by as much as they were.
    let drift = gauge.of_constants(&moved(&peak.point, &before, -1.0));
    let Refined { point, better, resolution, mut axes, curvature } =
        refine(&gauge, peak.point, guess.resolution, Aim::Intervals)?;
    axes.push(drift);
    if !constants.is_empty() {
        let shifts =
            remappings(&gauge, footage.reel, coder, &point, &curvature, resolution, is_anchored)?;
        axes.extend(shifts.iter().map(|shift| gauge.of_constants(shift)));
    }
    allow_for_few_frames(&gauge, &mut axes);
    // Straightened codes agree with the starts themselves, and the gauge only with the mesh's copy.
    let has_sensors = study.evidence.channels.len() > footage.reel.channels.len();
    if has_sensors || !coder.is_straightened() {
        gauge.apply(&point, &mut coder.scales);
    }

    let [mut posterior, centred] = [point, better].map(|centre| {
        let random = &mut options.random(Purpose::Posterior, 0);
        Posterior::gaussian(&gauge.coordinates, &centre, &axes, &constants, random)
    });
    // The estimates suit the mesh that the fields are smoothed on, and the intervals the equation.
    (posterior.intervals, posterior.sample) = (centred.intervals, centred.sample);
    let own = Vec::from_iter((0..unknowns.len()).map(Some));
    Ok((posterior.rearranged(&own, &posterior), resolution))
}

/// An encoder errs alike all over a frame, so for Student's factor each frame is one reading. Two
/// can be made to agree with any constants, and a third cannot tell how well they do.
fn allow_for_few_frames(gauge: &Gauge, axes: &mut Axes) {
    let read = |own: &Record| (0..own.times.len()).filter(|&stop| !own.at(stop).is_empty()).count();
    let factor = match gauge.records.iter().map(read).sum() {
        ..=3usize => 100.0,
        frames => student(frames as f64 - 2.0) / Z95,
    };
    let constants = gauge.constants();
    let variances = Vec::from_iter(constants.iter().map(|&i| covariance(axes, i, i)));
    for (&i, variance) in constants.iter().zip(variances) {
        let most = gauge.coordinates.free[i].1.prior_variance();
        stretch(axes, i, most.min(factor * factor * variance), |j| constants.contains(&j));
    }
}

/// How far the mode moves if the encoder's values are bent, by a square and by a cube. Such an
/// error is the same in every frame, so the likelihood's curvature says nothing of it.
fn remappings(
    gauge: &Gauge,
    reel: &Reel,
    coder: &Coder,
    point: &[f64],
    curvature: &Axes,
    resolution: Resolution,
    is_anchored: bool,
) -> Result<Vec<Vec<f64>>> {
    let mut space = gauge.space(resolution)?;
    let scale = |channel: u32| {
        reel.is_latent(channel)
            .then(|| coder.scales[(channel as usize - reel.channels.start) % coder.scales.len()])
    };
    let filtered = space.filter(&gauge.coordinates.values(point), &space.all())?;
    let errors = gauge
        .records
        .iter()
        .zip(&filtered)
        .flat_map(|(record, filtered)| record.channels.iter().zip(&filtered.errors));
    let roughness =
        mean(errors.filter_map(|(&channel, error)| Some((error / scale(channel)?.spread).abs())));
    let bend = match is_anchored {
        true => BENDS[usize::from(coder.is_straightened())] * roughness,
        false => FREE_BENDS[usize::from(is_transport(&gauge.study))],
    };
    let mut gradient = |power: i32, size: f64| {
        for (index, record) in gauge.records.iter().enumerate() {
            for ((reading, value), &channel) in
                space.readings_mut(index).iter_mut().zip(&record.values).zip(&record.channels)
            {
                let bent = |scale: Scale| {
                    size * scale.spread
                        * (((value - scale.centre) / scale.spread / 2.0).tanh() * 2.0).powi(power)
                };
                *reading = value + scale(channel).map_or(0.0, bent);
            }
        }
        Ok::<_, crate::Error>(gauge.objective(&space).gradient(point)?.1)
    };
    let shift = |power: i32| {
        let change = moved(&gradient(power, bend)?, &gradient(power, -bend)?, -1.0);
        Ok(newton_step(curvature, &change).iter().map(|shift| shift / 2.0).collect())
    };
    [2, 3].into_iter().map(shift).collect()
}
