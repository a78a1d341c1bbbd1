//! Numbers as people read them.

/// Magnitudes written without an exponent.
pub(crate) const PLAIN: std::ops::Range<f64> = 1e-3..1e6;

/// Rounds to `digits` significant digits, without trailing zeros: `4.013`, `9.28e-5`, `1250`.
pub fn number(value: f64, digits: usize) -> String {
    if value == 0.0 {
        return "0".into();
    }
    let decimals = digits.clamp(1, 17) - 1;
    let rounded = format!("{value:.decimals$e}").parse().unwrap_or(value);
    if PLAIN.contains(&rounded.abs()) { format!("{rounded}") } else { format!("{rounded:e}") }
}
