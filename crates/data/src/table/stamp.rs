//! One date, time of day or timestamp, in the usual spellings.

use jiff::civil::{self, Date};
use jiff::fmt::strtime;

pub(super) const DAY: f64 = 86400.0;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
/// Hours east of Greenwich. Abbreviations that several zones share (CST, IST, BST) are left out.
const ZONES: [(&str, i8); 18] = [
    ("z", 0),
    ("utc", 0),
    ("gmt", 0),
    ("wet", 0),
    ("west", 1),
    ("cet", 1),
    ("cest", 2),
    ("eet", 2),
    ("eest", 3),
    ("jst", 9),
    ("aest", 10),
    ("est", -5),
    ("edt", -4),
    ("cdt", -5),
    ("mst", -7),
    ("mdt", -6),
    ("pst", -8),
    ("pdt", -7),
];

/// Where day, month and year stand in a date of three numbers.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    DayMonthYear,
    MonthDayYear,
    YearMonthDay,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Number {
    value: i32,
    digits: usize,
}

/// A date as written, before the order of its numbers is known.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct WrittenDate {
    numbers: [Number; 3],
    count: usize,
    /// The month, if given by name.
    month: Option<i32>,
    dotted: bool,
    /// Written as eight digits, so that the time may lack its colons too.
    packed: bool,
    /// Only a space or a comma follows one of its first two numbers.
    loose: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Stamp {
    pub date: Option<WrittenDate>,
    /// Seconds since midnight.
    pub clock: Option<f64>,
    /// Seconds east of Greenwich.
    pub zone: Option<f64>,
}

struct Scanner<'a>(&'a str);

impl<'a> Scanner<'a> {
    fn run(&mut self, test: impl Fn(&u8) -> bool) -> &'a str {
        let (run, rest) = self.0.split_at(self.0.bytes().take_while(test).count());
        self.0 = rest;
        run
    }

    fn eat(&mut self, letters: &[char]) -> bool {
        self.0.strip_prefix(letters).map(|rest| self.0 = rest).is_some()
    }

    fn number(&mut self) -> Option<Number> {
        let digits = self.run(u8::is_ascii_digit);
        Some(Number { value: digits.parse().ok()?, digits: digits.len() })
    }

    fn sixtieths(&mut self) -> Option<f64> {
        self.number().filter(|n| n.digits <= 2 && n.value <= 60).map(|n| n.value.into())
    }

    fn fraction(&mut self) -> Option<f64> {
        let rest = self.0.strip_prefix(['.', ',', ':'])?;
        let mut digits = Scanner(rest);
        let run = digits.run(u8::is_ascii_digit);
        let value = run.parse::<f64>().ok()? / 10f64.powi(run.len() as i32);
        *self = digits;
        Some(value)
    }

    /// What follows the first colon of `h:mm`, `h:mm:ss[.f]` or `m:ss.f`.
    fn clock(&mut self, first: f64) -> Option<f64> {
        let second = self.sixtieths()?;
        if self.eat(&[':']) {
            let seconds = self.sixtieths()? + self.fraction().unwrap_or(0.0);
            return Some(3600.0 * first + 60.0 * second + seconds);
        }
        Some(self.fraction().map_or(60.0 * (60.0 * first + second), |f| 60.0 * first + second + f))
    }

    /// `+1`, `-0530` or `+05:30`.
    fn offset(&mut self) -> Option<f64> {
        let sign = if self.eat(&['-', '−']) { -1.0 } else { self.eat(&['+']).then_some(1.0)? };
        let Number { value, digits } = self.number()?;
        let (hours, minutes) = match digits {
            3 | 4 => (value / 100, f64::from(value % 100)),
            _ => (value, if self.eat(&[':']) { self.sixtieths()? } else { 0.0 }),
        };
        (hours <= 14).then_some(sign * 60.0 * (60.0 * f64::from(hours) + minutes))
    }
}

impl Stamp {
    pub fn parse(cell: &str) -> Option<Self> {
        let (mut stamp, mut date) = (Self::default(), WrittenDate::default());
        // In "+01:00[Europe/Paris]" the offset says it all.
        let cell = cell.strip_suffix(']').and_then(|c| c.split('[').next()).unwrap_or(cell);
        let mut scanner = Scanner(cell);
        if cell.starts_with(['-', '.', ',', '/']) {
            return None;
        }
        while let Some(&next) = scanner.0.as_bytes().first() {
            if next.is_ascii_digit() {
                stamp.take_number(&mut scanner, &mut date)?;
            } else if next.is_ascii_alphabetic() {
                stamp.take_word(&mut scanner, &mut date)?;
            } else if stamp.clock.is_some() && date.is_whole() && matches!(next, b'+' | b'-') {
                stamp.zone = Some(scanner.offset()?);
            } else if scanner.eat(&['/', '-', '.', ',', ' ', '_', '\u{a0}', '\u{202f}']) {
                date.dotted |= next == b'.' && date.count == 1;
            } else {
                stamp.zone = Some(scanner.offset().filter(|_| stamp.clock.is_some())?);
            }
        }
        if date.is_whole() {
            stamp.date = Some(date);
            return stamp.clock.is_none_or(|clock| clock <= DAY).then_some(stamp);
        }
        stamp.clock.filter(|_| date.count == 0 && date.month.is_none()).map(|_| stamp)
    }

    fn take_number(&mut self, scanner: &mut Scanner, date: &mut WrittenDate) -> Option<()> {
        let number = scanner.number()?;
        let Number { value, digits } = number;
        if scanner.eat(&[':']) {
            return self.clock.replace(scanner.clock(value.into())?).is_none().then_some(());
        }
        if date.count == 0 && digits == 8 && !scanner.0.is_empty() {
            date.packed = true;
            let parts = [(value / 10000, 4), (value / 100 % 100, 2), (value % 100, 2)];
            (date.numbers, date.count) = (parts.map(|(value, digits)| Number { value, digits }), 3);
        } else if date.packed && self.clock.is_none() && matches!(digits, 4 | 6) {
            let packed = if digits == 4 { value * 100 } else { value };
            let (minutes, seconds) = (packed / 100 % 100, packed % 100);
            let whole = f64::from(packed / 10000 * 3600 + minutes * 60 + seconds);
            self.clock = Some(whole + scanner.fraction().unwrap_or(0.0));
            return (minutes < 60 && seconds <= 60).then_some(());
        } else {
            *date.numbers.get_mut(date.count)? = number;
            date.count += 1;
            date.loose |= date.count < 3 && scanner.0.starts_with([' ', ',']);
        }
        Some(())
    }

    fn take_word(&mut self, scanner: &mut Scanner, date: &mut WrittenDate) -> Option<()> {
        let mut word = scanner.run(u8::is_ascii_alphabetic);
        if let Some(rest) = scanner.0.strip_prefix(".m").or_else(|| scanner.0.strip_prefix(".M")) {
            scanner.0 = rest;
            word = if word.eq_ignore_ascii_case("p") { "pm" } else { "am" };
        }
        let is = |other: &&str| word.eq_ignore_ascii_case(other);
        let begins =
            |name: &&str| word.len() >= 3 && name.get(..word.len()).is_some_and(|s| is(&s));
        if ["t", "st", "nd", "rd", "th", "at"].iter().any(is) && date.count > 0 {
            return Some(());
        }
        if is(&"am") || is(&"pm") {
            let clock = self.clock.filter(|&clock| clock < 13.0 * 3600.0)? % (DAY / 2.0);
            self.clock = Some(if is(&"pm") { clock + DAY / 2.0 } else { clock });
        } else if is(&"q") && date.count == 1 && date.numbers[0].digits == 4 {
            let quarter = scanner.number().filter(|quarter| (1..=4).contains(&quarter.value))?;
            date.month = Some(3 * quarter.value - 2);
        } else if (is(&"day") || is(&"days")) && date.count == 1 && scanner.0.len() < 32 {
            let clock = Self::parse(scanner.0.trim_start_matches([',', ' ']))
                .and_then(|rest| rest.clock)?;
            self.clock = Some(f64::from(date.numbers[0].value) * DAY + clock);
            (*date, scanner.0) = (WrittenDate::default(), "");
        } else if let Some((_, hours)) = ZONES.iter().find(|(name, _)| is(name)) {
            self.zone = self.zone.or(Some(3600.0 * f64::from(*hours)));
        } else if let Some(month) = MONTHS.iter().position(begins) {
            return date.month.replace(month as i32 + 1).is_none().then_some(());
        } else if !WEEKDAYS.iter().any(begins) {
            return None;
        }
        Some(())
    }
}

impl WrittenDate {
    /// Three parts, or a full year and a month.
    fn is_whole(&self) -> bool {
        let [first, second, _] = self.numbers;
        match (self.month, self.count) {
            (None, _) if self.loose => false,
            (None, 3) | (Some(_), 2) => true,
            (None, 2) => first.digits == 4 && second.digits == 2 && !self.dotted,
            (Some(_), 1) => first.digits == 4,
            _ => false,
        }
    }

    /// Seconds from 1970 to its start, if it is a date in that order.
    pub fn seconds(&self, order: Order) -> Option<f64> {
        let [a, b, c] = self.numbers;
        let first = Number { value: 1, digits: 1 };
        let (year, month, day) = match (self.month, order) {
            (Some(month), _) if self.count == 1 => (a, month, first),
            (Some(month), _) if a.digits == 4 => (a, month, b),
            (Some(month), _) => (b, month, a),
            (None, _) if self.count == 2 => (a, b.value, first),
            (None, _) if a.digits == 4 => (a, b.value, c),
            (None, Order::DayMonthYear) => (c, b.value, a),
            // Nobody writes the month or a short year first with dots.
            (None, _) if self.dotted => return None,
            (None, Order::MonthDayYear) => (c, a.value, b),
            (None, Order::YearMonthDay) => (a, b.value, c),
        };
        let year = match year.digits {
            2 => year.value + if year.value < 69 { 2000 } else { 1900 },
            4 => year.value,
            _ => return None,
        };
        let day = day.value.try_into().ok().filter(|_| day.digits <= 2)?;
        Date::new(year as i16, month.try_into().ok()?, day).ok().map(since_1970)
    }
}

pub(super) fn since_1970(day: Date) -> f64 {
    day.duration_since(civil::date(1970, 1, 1)).as_secs_f64()
}

/// The zone that a header names, as in "Time, GMT+01:00".
pub(super) fn zone_in(header: &str) -> Option<f64> {
    let header = header.to_ascii_lowercase();
    let (_, rest) = header.split_once("gmt").or_else(|| header.split_once("utc"))?;
    (!rest.starts_with(char::is_alphabetic))
        .then(|| Scanner(rest.trim_start()).offset().unwrap_or(0.0))
}

/// Reads a cell by strftime codes: its date in seconds since 1970, and its clock and zone.
pub(super) fn formatted(cell: &str, format: &str) -> Result<(Option<f64>, Stamp), jiff::Error> {
    let mut parts = strtime::parse(format, cell)?;
    if let Some(instant) = parts.timestamp() {
        let exact = Stamp { date: None, clock: None, zone: Some(0.0) };
        return Ok((Some(instant.as_duration().as_secs_f64()), exact));
    }
    let dated = parts.year().is_some() || parts.month().is_some() || parts.day().is_some();
    if dated && parts.day_of_year().is_none() {
        parts.set_month(parts.month().or(Some(1)))?;
        parts.set_day(parts.day().or(Some(1)))?;
    }
    let day = dated.then(|| parts.to_date()).transpose()?.map(since_1970);
    let time = parts.to_time()?.duration_since(jiff::civil::Time::midnight()).as_secs_f64();
    let zone = parts.offset().map(|offset| offset.seconds().into());
    Ok((day, Stamp { date: None, clock: parts.hour().map(|_| time), zone }))
}

/// Seconds since 1970 as a date and a time of day, to the microsecond.
pub fn date(seconds: f64) -> String {
    let stamp = jiff::Timestamp::from_microsecond((seconds * 1e6).round() as i64);
    stamp.map_or(seconds.to_string(), |stamp| stamp.strftime("%F %T%.f").to_string())
}

/// A date, with any time of day, as seconds since 1970, if it can be read in one way only.
pub fn seconds_of(text: &str) -> Option<f64> {
    let stamp = Stamp::parse(text.trim())?;
    let orders = [Order::YearMonthDay, Order::DayMonthYear, Order::MonthDayYear];
    let mut days = orders.into_iter().filter_map(|order| stamp.date?.seconds(order));
    let day = days.next().filter(|&first| days.all(|other| other == first))?;
    Some(day + stamp.clock.unwrap_or(0.0) - stamp.zone.unwrap_or(0.0))
}
