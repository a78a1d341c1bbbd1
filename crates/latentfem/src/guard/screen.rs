//! Values that look wrong in one series, judged without any model.

use crate::linalg::quantile;

/// A spike stands this many times the local noise above its neighbours.
const SPIKE: f64 = 6.0;
pub(super) const FEWEST: usize = 12;

/// (place, value), with ascending places.
type Knot = (f64, f64);

/// Indices into a series.
#[derive(Default)]
pub(super) struct Flags {
    /// Far from every other value, as a logger's code for "no reading" is.
    pub sentinels: Vec<usize>,
    pub spikes: Vec<usize>,
    /// Stretches of one value in a series that otherwise keeps changing.
    pub stuck: Vec<usize>,
    /// Everything close to a jump, if there are so many spikes that they hide each other.
    pub erratic: Vec<usize>,
}

/// Whether a number is spelt like the codes that loggers use: -999, 9999.9, -6999, 1e30, ...
fn is_code(value: f64) -> bool {
    let size = value.abs();
    let nines = size > 99.0 && size.to_string().bytes().all(|digit| b"9.".contains(&digit));
    nines
        || size >= 1e30
        || [99.0, 6999.0, 7999.0, 8888.0, 32767.0, 32768.0, 65535.0].contains(&size)
}

/// Whether it is a code beyond doubt. A pressure or a power may well be 999.
pub(crate) fn is_sure_code(value: f64) -> bool {
    !(0.0..1e30).contains(&value) && is_code(value)
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    quantile(values.collect(), 0.5)
}

fn line(a: Knot, b: Knot, place: f64) -> f64 {
    a.1 + (b.1 - a.1) * (place - a.0) / (b.0 - a.0)
}

/// How far each value lies off the line through its neighbours, scaled so that the median is the
/// sd of white noise.
pub(crate) fn roughness(series: &[Knot]) -> Vec<f64> {
    let off = |three: &[Knot]| (three[1].1 - line(three[0], three[2], three[1].0)).abs() / 0.826;
    series.windows(3).map(off).collect()
}

pub(super) fn screen(series: &[Knot]) -> Flags {
    let [low, high] = plausible(series);
    let (mut kept, sentinels): (Vec<usize>, _) =
        (0..series.len()).partition(|&i| (low..=high).contains(&series[i].1));
    let mut flags = Flags { sentinels, ..Flags::default() };
    let knots = |kept: &[usize]| Vec::from_iter(kept.iter().map(|&i| series[i]));
    if kept.len() < FEWEST {
        return flags;
    }
    let sound = knots(&kept);
    flags.stuck = stuck(&sound).into_iter().map(|i| kept[i]).collect();
    let changes = sound.windows(2).map(|pair| (pair[1].1 - pair[0].1).abs());
    let changes: Vec<f64> = changes.filter(|&change| change > 0.0).collect();
    // A series that often repeats a value is rounded, or held, and its least changes are no news.
    let quantum = if 10 * changes.len() < 9 * sound.len() { quantile(changes, 0.25) } else { 0.0 };
    let quartile = |share| quantile(sound.iter().map(|knot| knot.1).collect(), share);
    let (rough, spread) = (roughness(&sound), quartile(0.75) - quartile(0.25));
    // Small jumps that are common are the sensor's noise, and very small ones do not matter.
    let common = (0.4 * quantile(rough.clone(), 0.9)).clamp(0.004 * spread, 0.1 * spread);
    let noise = quantile(rough, 0.5).max(quantum / 2.0).max(common);
    if noise == 0.0 {
        return flags;
    }
    // Removing the middle of a cluster uncovers its ends.
    let mut remove = |flagged: &mut Vec<usize>, find: fn(&[Knot], f64) -> Vec<usize>| {
        for _ in 0..4 {
            let found = if kept.len() < FEWEST { vec![] } else { find(&knots(&kept), noise) };
            let found: Vec<usize> = found.into_iter().map(|i| kept[i]).collect();
            if found.is_empty() {
                break;
            }
            kept.retain(|i| found.binary_search(i).is_err());
            flagged.extend(found);
        }
    };
    remove(&mut flags.spikes, bursts);
    remove(&mut flags.spikes, spikes);
    if flags.spikes.len() >= 10.max(series.len() / 100) {
        remove(&mut flags.erratic, jumps);
    }
    if flags.spikes.len() >= 10.max(series.len() / 10) {
        flags.erratic.append(&mut flags.spikes);
    }
    flags
}

/// The range that is joined to the middle of the distinct values by no wide gap.
fn plausible(series: &[Knot]) -> [f64; 2] {
    let mut values: Vec<f64> = series.iter().map(|knot| knot.1).collect();
    values.sort_unstable_by(f64::total_cmp);
    values.dedup();
    if values.iter().all(|&value| is_sure_code(value)) {
        return [f64::MAX, f64::MIN];
    }
    let last = values.len() - 1;
    let trim = if last < 6 { 0 } else { last.div_ceil(20) };
    let (mut low, mut high) = (trim, last - trim);
    let wide = 3.0 * (values[high] - values[low]);
    while low > 0 && values[low] - values[low - 1] <= wide {
        low -= 1;
    }
    while high < last && values[high + 1] - values[high] <= wide {
        high += 1;
    }
    let apart = |end: usize, next: usize, other: usize| {
        let gap = (values[end] - values[next]).abs();
        is_code(values[end]) && gap > 0.2 * (values[next] - values[other]).abs()
    };
    low += usize::from(low < high && apart(low, low + 1, high));
    high -= usize::from(low < high && apart(high, high - 1, low));
    [values[low], values[high]]
}

/// Values off the trend of those around them, which neither side leads up to, as one side does at
/// a step or a corner.
fn spikes(series: &[Knot], noise: f64) -> Vec<usize> {
    let (rough, count) = (roughness(series), series.len());
    let around = |i: usize, reach: usize, count: usize| {
        let first = i.saturating_sub(reach).min(count.saturating_sub(2 * reach + 1));
        first..count.min(first + 2 * reach + 1)
    };
    let is_spike = |&i: &usize| {
        if rough[i.clamp(1, count - 2) - 1] < SPIKE / 2.0 * noise {
            return false;
        }
        // A sharp bend is rough on both sides, beyond the reach of this one value.
        let beside = [rough.get(i.wrapping_sub(3)), rough.get(i + 1)].into_iter().flatten();
        let bend = beside.copied().fold(f64::INFINITY, f64::min);
        let local = median(rough[around(i, 12, count - 2)].iter().copied());
        let limit = SPIKE * noise.max(local).max(bend);
        let ((place, value), near) = (series[i], &series[around(i, 3, count)]);
        let slope =
            median(near.windows(2).map(|pair| (pair[1].1 - pair[0].1) / (pair[1].0 - pair[0].0)));
        let trend = median(near.iter().map(|knot| knot.1 + slope * (place - knot.0)));
        let sides = [series.get(i.wrapping_sub(2)..i), series.get(i + 1..i + 3)];
        let off = (value - trend).abs();
        let led = |side: &[Knot]| (value - line(side[0], side[1], place)).abs() < off / 2.0;
        off > limit && !sides.into_iter().flatten().any(led)
    };
    (0..count).filter(is_spike).collect()
}

/// Short stretches that the series jumps into and out of again, as when a contact drops out. If
/// that is common, it is how the signal behaves.
fn bursts(series: &[Knot], noise: f64) -> Vec<usize> {
    const LONGEST: usize = 20;
    let changes: Vec<f64> = series.windows(2).map(|pair| pair[1].1 - pair[0].1).collect();
    let is_jump = |&i: &usize| {
        let beside = [i.wrapping_sub(1), i + 1].into_iter().filter_map(|other| changes.get(other));
        changes[i].abs() > 2.0 * SPIKE * noise
            && beside.into_iter().all(|other| 4.0 * other.abs() < changes[i].abs())
    };
    let jumps: Vec<usize> = (0..changes.len()).filter(is_jump).collect();
    let (mut flagged, mut rest) = (vec![], &jumps[..]);
    while let [into, out, ..] = *rest {
        let returns = out - into <= LONGEST
            && (changes[into] + changes[out]).abs() < 0.4 * changes[into].abs();
        flagged.extend((into + 1..=out).filter(|_| returns));
        rest = &rest[1 + usize::from(returns)..];
    }
    if jumps.len() > 4.max(series.len() / 200) { vec![] } else { flagged }
}

/// Values within a few places of one that is far rougher than the series as a whole.
fn jumps(series: &[Knot], noise: f64) -> Vec<usize> {
    let rough = roughness(series);
    let near = |i: usize| &rough[i.saturating_sub(4)..rough.len().min(i + 3)];
    (0..series.len()).filter(|&i| near(i).iter().any(|&off| off > 2.0 * SPIKE * noise)).collect()
}

fn stuck(series: &[Knot]) -> Vec<usize> {
    const SHORTEST: usize = 30;
    let runs: Vec<usize> = series.chunk_by(|a, b| a.1 == b.1).map(<[_]>::len).collect();
    let usual = quantile(runs.iter().map(|&length| length as f64).collect(), 0.9) as usize;
    let (mut flagged, mut first) = (vec![], 0);
    for length in runs {
        if length >= SHORTEST * usual {
            flagged.extend(first..first + length);
        }
        first += length;
    }
    flagged
}
