//! Finding a table's times, and settling their format over the whole column.

use std::ops::Range;

use super::number::{is_missing, is_number};
use super::stamp::{self, DAY, Order, Stamp};
use super::{Column, Table, cells, clocks, header};
use crate::error::{Cell, Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Times {
    /// Plain numbers, in the user's own unit.
    Numbers(Vec<f64>),
    /// Seconds since 1970, or since the first midnight for times of day alone. NaN if blank.
    Stamps(Vec<f64>),
}

/// What a column holds, going by its first cells.
#[derive(Clone, Copy, PartialEq)]
enum Holds {
    Other,
    Dates,
    Clocks,
    Stamps,
}

const ORDERS: [Order; 3] = [Order::DayMonthYear, Order::MonthDayYear, Order::YearMonthDay];

/// Spreadsheets count days from the end of 1899. The range runs from 1970 to 2050.
const SERIAL_OF_1970: f64 = 25569.0;
const SERIALS: Range<f64> = SERIAL_OF_1970..54789.0;

impl Table {
    /// The only column of timestamps, else the only one whose header reads as time. Of separate
    /// date and time columns, the date's.
    pub fn time_column(&self) -> Option<usize> {
        let stamps = || self.only(|column| self.holds(column) != Holds::Other);
        let named = || self.only(|column| header::reads_as_time(&self.headers[column]));
        self.date_and_clock().map(|(date, _)| date).or_else(stamps).or_else(named)
    }

    /// A column's times. Separate date and time columns are joined, whichever is asked for.
    pub fn times(&self, column: usize) -> Result<Times> {
        if let Column::Stamps(seconds) = &self.columns[column] {
            return self.of_wall_clock(column, seconds.clone());
        }
        let pair = self.date_and_clock().filter(|&(date, clock)| column == date || column == clock);
        let (column, clock) = pair.map_or((column, None), |(date, clock)| (date, Some(clock)));
        let is_numeric = || match &self.columns[column] {
            Column::Text(text) => self.holds(column) == Holds::Other && sample(text).any(is_number),
            _ => true,
        };
        match self.date_format.as_deref() {
            Some("excel") => self.of_serials(column, self.numbers(column)?),
            Some("%s") => self.numbers(column).map(Times::Stamps),
            None if is_numeric() => self.numeric_times(column),
            format => Reader::new(self, column, &self.spelled(column), clock).read(format),
        }
    }

    /// Numbers, unless the header promises dates and a spreadsheet has left its day counts there.
    fn numeric_times(&self, column: usize) -> Result<Times> {
        let values = self.numbers(column)?;
        let header = self.headers[column].to_lowercase();
        let all_within = |range: Range<f64>| values.iter().all(|v| v.is_nan() || range.contains(v));
        let is_dated = header.split(|c: char| !c.is_alphabetic()).any(|w| w.starts_with("date"));
        // Long fractions that come to whole seconds of a day are hardly a count of seconds.
        let is_off = |value: f64, by: f64| (value - value.round()).abs() > by;
        let counts_days = || {
            values.iter().any(|value| is_off(value * 1e4, 1e-3))
                && !values.iter().any(|value| is_off(value * DAY, 0.05))
        };
        let has_no_unit = header != "t" && header.chars().all(char::is_alphabetic);
        let formats = if all_within(SERIALS) && is_dated {
            return self.of_serials(column, values);
        } else if all_within(SERIALS) && (header == "timestamp" || has_no_unit && counts_days()) {
            r#""excel" for a spreadsheet's days or "%s" for seconds, or put a unit in the header"#
        } else if all_within(19000101.0..21000101.0) && is_dated {
            r#""%Y%m%d", or "%s" for seconds"#
        } else {
            return Ok(Times::Numbers(values));
        };
        Err(Error::AmbiguousDate(self.cell(0, column), formats.to_owned()))
    }

    fn of_serials(&self, column: usize, days: Vec<f64>) -> Result<Times> {
        let seconds = |days: f64| ((days - SERIAL_OF_1970) * DAY * 1e3).round() / 1e3;
        self.of_wall_clock(column, days.into_iter().map(seconds).collect())
    }

    /// Timestamps that state no zone, though their header may.
    fn of_wall_clock(&self, column: usize, mut times: Vec<f64>) -> Result<Times> {
        if let Some(offset) = stamp::zone_in(&self.headers[column]) {
            times.iter_mut().for_each(|time| *time -= offset);
        } else if let Some(zone) = &self.zone {
            clocks::to_utc(&mut times, zone)
                .map_err(|row| Error::SkippedTime(self.cell(row, column)))?;
        } else if let Some(row) = clocks::change(&times) {
            return Err(Error::ClockChange(self.cell(row, column)));
        }
        Ok(Times::Stamps(times))
    }

    pub(super) fn is_dated(&self, column: usize) -> bool {
        matches!(self.holds(column), Holds::Dates | Holds::Stamps)
    }

    fn holds(&self, column: usize) -> Holds {
        if let Column::Stamps(_) = self.columns[column] {
            return Holds::Stamps;
        }
        let (mut dates, mut clocks, mut balance) = (false, false, 0);
        for cell in sample(self.text(column)) {
            let formatted = self.date_format.as_ref().and_then(|f| stamp::formatted(cell, f).ok());
            let formatted = formatted.map(|(day, stamp)| (day.is_some(), stamp.clock.is_some()));
            let parts = formatted.or_else(|| {
                let stamp = Stamp::parse(cell).filter(|_| !is_number(cell))?;
                let real =
                    |date: stamp::WrittenDate| ORDERS.iter().any(|&o| date.seconds(o).is_some());
                stamp.date.is_none_or(real).then_some((stamp.date.is_some(), stamp.clock.is_some()))
            });
            balance += if parts.is_some() { 1 } else { -1 };
            let (date, clock) = parts.unwrap_or_default();
            (dates, clocks) = (dates || date, clocks || clock);
        }
        match (dates, clocks) {
            _ if balance <= 0 => Holds::Other,
            (true, false) => Holds::Dates,
            (false, true) => Holds::Clocks,
            _ => Holds::Stamps,
        }
    }

    /// The only column of dates with its times of day: the next column, or the only such.
    fn date_and_clock(&self) -> Option<(usize, usize)> {
        let date = self.only(|column| self.holds(column) == Holds::Dates)?;
        let is_clock = |column| column < self.columns.len() && self.holds(column) == Holds::Clocks;
        let clock =
            Some(date + 1).filter(|&next| is_clock(next)).or_else(|| self.only(is_clock))?;
        Some((date, clock))
    }
}

fn sample(text: &str) -> impl Iterator<Item = &str> {
    cells(text).filter(|cell| !is_missing(cell)).take(9)
}

/// Turns the rows of one time column, or of a date and a time column, into seconds.
struct Reader<'a> {
    table: &'a Table,
    column: usize,
    text: &'a str,
    clock: Option<usize>,
    /// The zone named in the header.
    zone: Option<f64>,
    /// Whether the rows so far have had a date, a zone, and more than 24 hours on the clock.
    dated: bool,
    zoned: bool,
    overruns: bool,
}

impl<'a> Reader<'a> {
    fn new(table: &'a Table, column: usize, text: &'a str, clock: Option<usize>) -> Self {
        let mut headers = clock.iter().chain([&column]).map(|&column| &table.headers[column]);
        let zone = headers.find_map(|header| stamp::zone_in(header));
        Self { table, column, text, clock, zone, dated: false, zoned: false, overruns: false }
    }

    fn read(mut self, format: Option<&str>) -> Result<Times> {
        let mut times = match format {
            Some(format) => self.by_format(format)?,
            None => self.by_inspection()?,
        };
        if self.dated && !self.zoned {
            return self.table.of_wall_clock(self.column, times);
        }
        if !self.dated && !self.overruns {
            let lacks_hours =
                |cell: &str| cell.matches(':').count() == 1 && cell.contains(['.', ',']);
            clocks::unwind(&mut times, !sample(self.text).all(lacks_hours));
        }
        Ok(Times::Stamps(times))
    }

    /// Each row's cell and its separate time of day, or `None` if either is missing.
    fn rows(&self) -> impl Iterator<Item = Option<(&'a str, Option<&'a str>)>> + use<'a> {
        let mut clocks = cells(self.clock.map_or("", |clock| self.table.text(clock)));
        cells(self.text).map(move |cell| {
            let clock = clocks.next();
            (!is_missing(cell) && !clock.is_some_and(is_missing)).then_some((cell, clock))
        })
    }

    fn with_clock(&self, row: usize, stamp: Stamp, clock: Option<&str>) -> Result<Stamp> {
        let (Some(cell), Some(column)) = (clock, self.clock) else { return Ok(stamp) };
        let own = Stamp::parse(cell).filter(|own| own.date.is_none() && stamp.clock.is_none());
        let own = own.ok_or_else(|| Error::NotATime(self.table.cell(row, column)))?;
        Ok(Stamp { date: stamp.date, ..own })
    }

    fn seconds(&mut self, day: Option<f64>, stamp: &Stamp) -> f64 {
        let (clock, zone) = (stamp.clock.unwrap_or(0.0), stamp.zone.or(self.zone));
        self.dated |= day.is_some();
        self.zoned |= zone.is_some();
        self.overruns |= clock > DAY;
        day.unwrap_or(0.0) + (clock - zone.unwrap_or(0.0))
    }

    fn by_format(&mut self, format: &str) -> Result<Vec<f64>> {
        let mut times = Vec::with_capacity(self.table.rows);
        for (row, cells) in self.rows().enumerate() {
            let Some((cell, clock)) = cells else {
                times.push(f64::NAN);
                continue;
            };
            let joined = clock.and_then(|c| stamp::formatted(&format!("{cell} {c}"), format).ok());
            let (day, stamp) = match joined.map_or_else(|| stamp::formatted(cell, format), Ok) {
                Ok(read) if joined.is_some() => read,
                Ok((day, stamp)) => (day, self.with_clock(row, stamp, clock)?),
                Err(reason) => {
                    let text = clock.map_or(cell.to_owned(), |clock| format!("{cell} {clock}"));
                    let cell = Box::new(Cell { text, ..self.table.cell(row, self.column) });
                    let (format, reason) = (format.to_owned(), reason.to_string());
                    return Err(Error::DateFormat { cell, format, reason });
                }
            };
            times.push(self.seconds(day, &stamp));
        }
        Ok(times)
    }

    /// Reads under every order of day, month and year that fits all rows, and checks that they agree.
    fn by_inspection(&mut self) -> Result<Vec<f64>> {
        let mut readings: Vec<(Order, Vec<f64>)> = ORDERS.map(|order| (order, Vec::new())).into();
        let mut dated = None;
        for (row, cells) in self.rows().enumerate() {
            let Some((cell, clock)) = cells else {
                readings.iter_mut().for_each(|(_, times)| times.push(f64::NAN));
                continue;
            };
            let (table, column) = (self.table, self.column);
            let misfit = || Error::NotATime(table.cell(row, column));
            let stamp = self.with_clock(row, Stamp::parse(cell).ok_or_else(misfit)?, clock)?;
            let time = self.seconds(stamp.date.map(|_| 0.0), &stamp);
            readings.retain_mut(|(order, times)| {
                let day = stamp.date.map_or(Some(0.0), |date| date.seconds(*order));
                day.map(|day| times.push(day + time)).is_some()
            });
            if readings.is_empty()
                || *dated.get_or_insert(stamp.date.is_some()) != stamp.date.is_some()
            {
                return Err(misfit());
            }
        }
        let agree = |row: &usize| {
            readings.iter().all(|(_, times)| times[*row].to_bits() == readings[0].1[*row].to_bits())
        };
        let Some(row) = (0..self.table.rows).find(|row| !agree(row)) else {
            return Ok(readings.swap_remove(0).1);
        };
        let cell = self.table.cell(row, self.column);
        let formats =
            readings.iter().map(|(order, _)| format!("\"{}\"", codes(&cell.text, *order)));
        let formats = formats.collect::<Vec<_>>().join(" or ");
        Err(Error::AmbiguousDate(cell, formats))
    }
}

/// The strftime codes that read a cell of three date numbers and perhaps a time, in this order.
fn codes(cell: &str, order: Order) -> String {
    let twelve_hours = cell.to_ascii_lowercase().contains('m') && !cell.contains("GMT");
    let mut date = match order {
        Order::DayMonthYear => ["%d", "%m", "%y"],
        Order::MonthDayYear => ["%m", "%d", "%y"],
        Order::YearMonthDay => ["%y", "%m", "%d"],
    }
    .into_iter();
    let mut clock = [if twelve_hours { "%I" } else { "%H" }, "%M", "%S", "%f"].into_iter();
    let runs: Vec<&[u8]> =
        (cell.as_bytes()).chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).collect();
    let mut format = String::new();
    for (i, run) in runs.iter().enumerate() {
        let text = String::from_utf8_lossy(run);
        if date.len() == 0 && clock.len() < 3 && text.ends_with(['+', '-']) {
            let zone = if i + 2 < runs.len() { "%:z" } else { "%z" };
            return format + &text[..text.len() - 1] + zone;
        }
        let in_clock = runs.get(i + 1).is_some_and(|next| next == b":") && clock.len() > 2
            || i > 0 && runs[i - 1] == b":";
        match run[0].is_ascii_digit().then(|| if in_clock { None } else { date.next() }) {
            Some(Some("%y")) if run.len() == 4 => format += "%Y",
            Some(code) => format += code.or_else(|| clock.next()).unwrap_or(&text),
            None => {
                format += &["AM", "PM", "am", "pm"]
                    .iter()
                    .fold(text.into_owned(), |t, m| t.replace(m, "%p"))
            }
        }
    }
    format
}
