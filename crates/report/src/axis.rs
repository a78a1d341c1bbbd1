//! Ranges, and round ticks along them.

use minijinja::{Value, context};

use crate::Clock;
use crate::number::{PLAIN, number};

/// Ranges stay within this magnitude and its inverse, where their arithmetic cannot overflow.
const LARGEST: f64 = 1e300;
/// A range narrower than this share of its values is rounding error.
const RESOLUTION: f64 = 1e-12;
/// Characters of tick labels, with their gaps, that fit across a phone.
const ROOM: usize = 42;

/// The least and greatest of the finite values.
pub(crate) fn extent(values: impl IntoIterator<Item = f64>) -> Option<[f64; 2]> {
    let finite = values.into_iter().filter(|v| v.is_finite());
    finite.map(|v| [v, v]).reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])])
}

/// A place within a plot, as SVG takes it.
pub(crate) fn percent(fraction: f64) -> String {
    format!("{:.2}%", 100.0 * fraction.clamp(0.0, 1.0))
}

#[derive(Clone, Copy)]
pub(crate) struct Axis {
    low: f64,
    high: f64,
    /// The ends, and all values placed on the axis, are decimal logarithms.
    log: bool,
    clock: Option<Clock>,
}

impl Axis {
    pub fn new(extent: Option<[f64; 2]>, log: bool) -> Self {
        let [low, high] = extent.unwrap_or([0.0, 1.0]).map(|v| v.clamp(-LARGEST, LARGEST));
        let size = low.abs().max(high.abs());
        let margin = match high - low {
            span if log && span > RESOLUTION * size.max(1.0) => 0.0,
            _ if log || size < 1.0 / LARGEST => 1.0,
            span if span > RESOLUTION * size => 0.0,
            _ => 0.1 * size,
        };
        Self { low: low - margin, high: high + margin, log, clock: None }
    }

    /// With dates if it is the axis of time, and the label that goes with it.
    pub fn dated(self, label: &str, clock: Option<Clock>) -> (Self, String) {
        match clock.filter(|_| label == "t").and_then(|own| own.label([self.low, self.high])) {
            Some(label) => (Self { clock, ..self }, label),
            None => (self, label.into()),
        }
    }

    /// Keeps marks off the frame.
    pub fn padded(self, share: f64) -> Self {
        let margin = share * (self.high - self.low);
        Self { low: self.low - margin, high: self.high + margin, ..self }
    }

    /// 0 at the low end and 1 at the high end.
    pub fn fraction(&self, value: f64) -> f64 {
        (value - self.low) / (self.high - self.low)
    }

    pub fn value_at(&self, fraction: f64) -> f64 {
        self.low + fraction * (self.high - self.low)
    }

    pub fn horizontal(&self) -> Value {
        let fits = |ticks: &Vec<Tick>| ticks.len() * (widest(ticks) + 2) <= ROOM;
        let ticks = (3..=8).rev().map(|most| self.ticks(most)).find(fits);
        self.view(ticks.unwrap_or_else(|| self.ticks(2)), |fraction| fraction)
    }

    pub fn vertical(&self) -> Value {
        self.view(self.ticks(7), |fraction| 1.0 - fraction)
    }

    fn view(&self, ticks: Vec<Tick>, place: fn(f64) -> f64) -> Value {
        let width = widest(&ticks);
        let ticks = ticks.into_iter().map(|(value, label)| {
            let at = percent(place(self.fraction(value)));
            context! { at, label => label.replace('-', "\u{2212}") }
        });
        context! { width, ticks => ticks.collect::<Value>() }
    }

    /// Ticks that cut the axis into at most `most` steps.
    fn ticks(&self, most: usize) -> Vec<Tick> {
        if let Some(clock) = self.clock {
            return clock.ticks([self.low, self.high], most);
        }
        if !self.log {
            return linear_ticks(self.low, self.high, most);
        }
        let [low, high] = [self.low, self.high].map(|v| v.clamp(-300.0, 300.0));
        if high - low < 1.0 {
            let ticks = linear_ticks(10f64.powf(low), 10f64.powf(high), most - 1);
            return ticks.into_iter().map(|(value, label)| (value.log10(), label)).collect();
        }
        let mantissas: &[f64] = if high - low < 2.7 { &[1.0, 2.0, 5.0] } else { &[1.0] };
        let stride = ((high - low) / most as f64).ceil() as i32;
        (low.floor() as i32..=high.ceil() as i32)
            .filter(|decade| decade % stride == 0)
            .flat_map(|decade| mantissas.iter().map(move |m| m * 10f64.powi(decade)))
            .map(|value| (value.log10(), number(value, 1)))
            .filter(|(place, _)| (low..=high).contains(place))
            .collect()
    }
}

/// A value and its label.
pub(crate) type Tick = (f64, String);

fn widest(ticks: &[Tick]) -> usize {
    ticks.iter().map(|(_, label)| label.len()).max().unwrap_or(0)
}

/// Multiples of 1, 2 or 5 times a power of ten, labelled with one exponent and equal decimals.
pub(crate) fn linear_ticks(low: f64, high: f64, most: usize) -> Vec<Tick> {
    const SLACK: f64 = 1e-9;
    let least_step = (high - low) / most as f64 * (1.0 - SLACK);
    if !least_step.is_normal() {
        return Vec::new();
    }
    let decade = least_step.log10().floor() as i32;
    let step_of = |(mantissa, power): (f64, i32)| mantissa * 10f64.powi(power);
    let (mantissa, power) = [(1.0, decade), (2.0, decade), (5.0, decade)]
        .into_iter()
        .find(|&candidate| step_of(candidate) >= least_step)
        .unwrap_or((1.0, decade + 1));
    let step = step_of((mantissa, power));
    let [first, last] = [(low / step - SLACK).ceil(), (high / step + SLACK).floor()];

    let size = (first.abs().max(last.abs()).max(1.0) * step) * (1.0 + SLACK);
    let exponent = if PLAIN.contains(&size) { 0 } else { size.log10().floor() as i32 };
    let decimals = (exponent - power).max(0) as usize;
    let label = |multiple: i64| {
        let scaled = multiple as f64 * step_of((mantissa, power - exponent));
        match (multiple, exponent) {
            (0, _) => "0".into(),
            (_, 0) => format!("{scaled:.decimals$}"),
            _ => format!("{scaled:.decimals$}e{exponent}"),
        }
    };
    (first as i64..=last as i64).map(|k| (k as f64 * step, label(k))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(low: f64, high: f64, log: bool) -> String {
        let ticks = Axis::new(Some([low, high]), log).ticks(5);
        ticks.into_iter().map(|(_, label)| label).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round_at_any_magnitude() {
        assert_eq!(labels(0.0, 1.0, false), "0 0.2 0.4 0.6 0.8 1.0");
        assert_eq!(labels(-130.0, 70.0, false), "-100 -50 0 50");
        assert_eq!(labels(0.0, 2e-9, false), "0 0.5e-9 1.0e-9 1.5e-9 2.0e-9");
        assert_eq!(labels(7.75e8, 8.1e8, false), "7.8e8 7.9e8 8.0e8 8.1e8");
        assert_eq!(
            labels(34.001, 34.002, false),
            "34.0010 34.0012 34.0014 34.0016 34.0018 34.0020"
        );
    }

    #[test]
    fn constant_data_get_a_range_around_them() {
        assert_eq!(labels(5.0, 5.0, false), "4.6 4.8 5.0 5.2 5.4");
        assert_eq!(labels(0.0, 0.0, false), "-1.0 -0.5 0 0.5 1.0");
    }

    #[test]
    fn log_ticks_suit_the_number_of_decades() {
        assert_eq!(labels(-8.5, 0.5, true), "1e-8 1e-6 1e-4 0.01 1");
        assert_eq!(labels(-0.1, 1.4, true), "1 2 5 10 20");
        assert_eq!(labels(2.9f64.log10(), 6.1f64.log10(), true), "3 4 5 6");
    }
}
