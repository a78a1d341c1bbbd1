//! Dates in place of seconds, on sliders and time axes.

use crate::axis::{Tick, linear_ticks};

const DAY: f64 = 86_400.0;
/// A twelfth of the calendar's mean year.
const MONTH: f64 = 2_629_746.0;
const SECONDS: [f64; 19] = [
    1.0,
    2.0,
    5.0,
    15.0,
    30.0,
    60.0,
    120.0,
    300.0,
    900.0,
    1800.0,
    3600.0,
    7200.0,
    10_800.0,
    21_600.0,
    43_200.0,
    DAY,
    2.0 * DAY,
    7.0 * DAY,
    14.0 * DAY,
];
const MONTHS: [f64; 4] = [1.0, 2.0, 3.0, 6.0];
const NAMES: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

/// Dates the sliders, and the axes that are labelled `t`.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// When t = 0, in seconds since 1970.
    pub origin: f64,
    /// Spells seconds since 1970 as `2016-08-01 00:00:00`.
    pub date: fn(f64) -> String,
}

impl Clock {
    /// To the nearest of `parts` of a second.
    pub fn at(&self, time: f64, parts: f64) -> String {
        (self.date)(((self.origin + time) * parts).round() / parts)
    }

    /// Year, month, day, hour, minute and second, if the year has four digits.
    fn fields(&self, time: f64) -> Option<[usize; 6]> {
        let date = self.at(time, 1.0);
        let fields = date.split(['-', ' ', ':']).map(|field| field.parse().ok());
        fields.collect::<Option<Vec<_>>>()?.try_into().ok()
    }

    /// The label of an axis from `low` to `high`, unless that is too brief or remote for dates.
    pub(crate) fn label(&self, [low, high]: [f64; 2]) -> Option<String> {
        // A chart's margin may reach back before the first timestamp.
        let first = if low < 0.0 && -low < 0.02 * (high - low) { 0.0 } else { low };
        let [year, month, day, ..] = self.fields(high).and(self.fields(first))?;
        (high - low >= 5.0).then(|| format!("time, from {day} {} {year}", NAMES[month - 1]))
    }

    /// At round times, in at most about `most` steps.
    pub(crate) fn ticks(&self, [low, high]: [f64; 2], most: usize) -> Vec<Tick> {
        let least = (high - low) / most as f64;
        let multiples = |step: f64| {
            let [first, last] = [low, high].map(|time| ((self.origin + time) / step) as i64);
            (first - 1..=last + 1).map(move |count| count as f64 * step - self.origin)
        };
        let seconds = SECONDS.into_iter().find(|&step| step >= least);
        let months = MONTHS.into_iter().map(|count| count * MONTH).find(|&step| step >= least);
        let times: Vec<f64> = match (seconds, months) {
            (Some(step), _) => multiples(step).collect(),
            (_, Some(step)) => multiples(step).filter_map(|time| self.month_near(time)).collect(),
            _ => {
                let year = |time| 1970.0 + (self.origin + time) / (12.0 * MONTH);
                let years = linear_ticks(year(low), year(high), most).into_iter();
                let times = years.map(|(year, _)| (year.round() - 1970.0) * 12.0 * MONTH);
                let mut times =
                    Vec::from_iter(times.filter_map(|time| self.month_near(time - self.origin)));
                times.dedup();
                times
            }
        };
        let tick = |time: f64| {
            let [year, month, day, hour, minute, second] = self.fields(time)?;
            let label = match seconds {
                None if month == 1 => year.to_string(),
                None => NAMES[month - 1].into(),
                Some(..60.0) => format!("{hour:02}:{minute:02}:{second:02}"),
                Some(_) if hour + minute > 0 => format!("{hour:02}:{minute:02}"),
                Some(_) => format!("{day} {}", NAMES[month - 1]),
            };
            Some((time, label))
        };
        times.into_iter().filter(|time| (low..=high).contains(time)).filter_map(tick).collect()
    }

    /// The start of the month that begins within a few days of a time.
    fn month_near(&self, time: f64) -> Option<f64> {
        let noon = (((self.origin + time) / DAY).floor() + 14.5) * DAY - self.origin;
        Some(noon - (self.fields(noon)?[2] as f64 - 0.5) * DAY)
    }
}

#[test]
fn ticks_fall_on_round_dates() {
    /// In 1970 and 1971, which have no leap day.
    fn date(seconds: f64) -> String {
        let (mut day, time, mut month) = ((seconds / DAY) as u32, seconds as u32 % 86_400, 0);
        let lengths = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
        while day >= lengths[month % 12] {
            (day, month) = (day - lengths[month % 12], month + 1);
        }
        let (year, month, day) = (1970 + month / 12, month % 12 + 1, day + 1);
        format!("{year}-{month}-{day} {}:{}:{}", time / 3600, time / 60 % 60, time % 60)
    }
    let clock = Clock { origin: 40.5 * DAY, date };
    let labels = |days: f64| {
        Vec::from_iter(clock.ticks([0.0, days * DAY], 4).into_iter().map(|tick| tick.1)).join(", ")
    };
    assert_eq!(labels(1.0), "12:00, 18:00, 11 Feb, 06:00, 12:00");
    assert_eq!(labels(3.0), "11 Feb, 12 Feb, 13 Feb");
    assert_eq!(labels(340.0), "Apr, Jul, Oct, 1971");
    assert_eq!(clock.ticks([0.0, 340.0 * DAY], 4)[0].0, (90.0 - 40.5) * DAY);
}
