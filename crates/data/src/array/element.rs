//! The binary types of array items and pixels.

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Unsigned,
    Signed,
    Float,
    /// A count of `tick` seconds: since 1970 if `dated`, else a duration.
    Time {
        tick: f64,
        dated: bool,
    },
    /// A count of so many months since 1970.
    Months(i64),
    Utf8,
    Utf32,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Element {
    pub kind: Kind,
    /// In bytes, never zero.
    pub size: usize,
    big_endian: bool,
}

impl Element {
    pub const BYTE: Self = Self::native(Kind::Unsigned, 1);

    /// `None` where no such type exists.
    pub fn new(kind: Kind, size: usize, big_endian: bool) -> Option<Self> {
        let exists = match kind {
            Kind::Unsigned | Kind::Signed => matches!(size, 1 | 2 | 4 | 8),
            Kind::Float => matches!(size, 2 | 4 | 8),
            Kind::Time { .. } | Kind::Months(_) => size == 8,
            Kind::Utf8 | Kind::Utf32 => (1..1 << 20).contains(&size),
        };
        exists.then_some(Self { kind, size, big_endian })
    }

    pub const fn native(kind: Kind, size: usize) -> Self {
        Self { kind, size, big_endian: cfg!(target_endian = "big") }
    }

    pub fn is_text(self) -> bool {
        matches!(self.kind, Kind::Utf8 | Kind::Utf32)
    }

    pub fn is_byte(self) -> bool {
        self.kind == Kind::Unsigned && self.size == 1
    }

    pub fn decode(self, bytes: &[u8], values: &mut [f64]) {
        macro_rules! each {
            ($type:ty, $convert:expr) => {{
                let items = values.iter_mut().zip(bytes.as_chunks().0);
                if self.big_endian {
                    items.for_each(|(value, item)| *value = $convert(<$type>::from_be_bytes(*item)))
                } else {
                    items.for_each(|(value, item)| *value = $convert(<$type>::from_le_bytes(*item)))
                }
            }};
        }
        match (self.kind, self.size) {
            (Kind::Unsigned, 1) => each!(u8, f64::from),
            (Kind::Unsigned, 2) => each!(u16, f64::from),
            (Kind::Unsigned, 4) => each!(u32, f64::from),
            (Kind::Unsigned, _) => each!(u64, |n| n as f64),
            (Kind::Signed, 1) => each!(i8, f64::from),
            (Kind::Signed, 2) => each!(i16, f64::from),
            (Kind::Signed, 4) => each!(i32, f64::from),
            (Kind::Signed, _) => each!(i64, |n| n as f64),
            (Kind::Float, 2) => each!(half::f16, f64::from),
            (Kind::Float, 4) => each!(f32, f64::from),
            (Kind::Float, _) => each!(f64, f64::from),
            // The least integer is NumPy's "not a time".
            (Kind::Time { tick, .. }, _) => {
                each!(i64, |n| if n == i64::MIN { f64::NAN } else { n as f64 * tick })
            }
            (Kind::Months(step), _) => each!(i64, |n: i64| start_of_month(n.saturating_mul(step))),
            (Kind::Utf8 | Kind::Utf32, _) => values.fill(f64::NAN),
        }
    }

    pub fn text(self, item: &[u8]) -> String {
        let text: String = if self.kind == Kind::Utf32 {
            let code = if self.big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
            item.as_chunks().0.iter().filter_map(|&letter| char::from_u32(code(letter))).collect()
        } else {
            String::from_utf8_lossy(item).into_owned()
        };
        text.trim_end_matches('\0').to_owned()
    }
}

/// In seconds since 1970, as the months are counted.
fn start_of_month(months: i64) -> f64 {
    let epoch = jiff::civil::date(1970, 1, 1);
    let day = jiff::Span::new().try_months(months).and_then(|span| epoch.checked_add(span));
    day.map_or(f64::NAN, |day| day.duration_since(epoch).as_secs_f64())
}
