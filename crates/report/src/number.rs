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

/// Writes the numbers in a text as print does: `-9.7e-5` as `−9.7 × 10⁻⁵`.
pub(crate) fn with_powers(text: &str) -> String {
    const RAISED: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];
    let raise = |sign: char| sign.to_digit(10).map_or('⁻', |digit| RAISED[digit as usize]);
    let word = |word: &str| match (word.parse::<f64>(), word.split_once('e')) {
        (Err(_), _) => word.into(),
        (_, None) => word.replace('-', "−"),
        (_, Some((mantissa, exponent))) => {
            let exponent = String::from_iter(exponent.trim_start_matches('+').chars().map(raise));
            format!("{}\u{202f}×\u{202f}10{exponent}", mantissa.replace('-', "−"))
        }
    };
    Vec::from_iter(text.split(' ').map(word)).join(" ")
}
