//! Pieces of MathML. Text enters through `token` alone, which escapes it.

const GREEK: [(&str, &str); 35] = [
    ("alpha", "α"),
    ("beta", "β"),
    ("gamma", "γ"),
    ("delta", "δ"),
    ("epsilon", "ε"),
    ("eps", "ε"),
    ("zeta", "ζ"),
    ("eta", "η"),
    ("theta", "θ"),
    ("iota", "ι"),
    ("kappa", "κ"),
    ("lambda", "λ"),
    ("mu", "μ"),
    ("nu", "ν"),
    ("xi", "ξ"),
    ("pi", "π"),
    ("rho", "ρ"),
    ("sigma", "σ"),
    ("tau", "τ"),
    ("upsilon", "υ"),
    ("phi", "φ"),
    ("chi", "χ"),
    ("psi", "ψ"),
    ("omega", "ω"),
    ("Gamma", "Γ"),
    ("Delta", "Δ"),
    ("Theta", "Θ"),
    ("Lambda", "Λ"),
    ("Xi", "Ξ"),
    ("Pi", "Π"),
    ("Sigma", "Σ"),
    ("Upsilon", "Υ"),
    ("Phi", "Φ"),
    ("Psi", "Ψ"),
    ("Omega", "Ω"),
];
/// A longer list shows only its ends.
const LONGEST_LIST: usize = 8;

pub(super) const THIN_SPACE: &str = r#"<mspace width="0.17em"/>"#;
pub(super) const COMMA: &str = r#"<mo lspace="0">,</mo>"#;

pub(super) fn token(tag: &str, text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("<{tag}>{text}</{tag}>")
}

/// Upright, and with its spaces kept. An `mtext` would count as a space, and upset those of signs.
pub(super) fn words(text: &str) -> String {
    token("mi", &text.replace(' ', "\u{a0}")).replacen("<mi", r#"<mi mathvariant="normal""#, 1)
}

/// Spaced as between two terms, even at the start of a line.
pub(super) fn infix(sign: &str) -> String {
    format!(r#"<mo form="infix">{sign}</mo>"#)
}

pub(super) fn tight(sign: &str) -> String {
    format!(r#"<mo lspace="0" rspace="0">{sign}</mo>"#)
}

/// An element of two parts, such as `mfrac` or `msub`.
pub(super) fn pair(tag: &str, first: &str, second: &str) -> String {
    format!("<{tag}><mrow>{first}</mrow><mrow>{second}</mrow></{tag}>")
}

pub(super) fn fenced([open, close]: [&str; 2], inside: &str) -> String {
    // Fonts size a stretched bracket generously, so one line of text gets plain ones.
    let is_tall = ["<mfrac", "<mtable"].iter().any(|tag| inside.contains(tag));
    let fence = |sign| format!(r#"<mo stretchy="{is_tall}" lspace="0" rspace="0">{sign}</mo>"#);
    format!("<mrow>{}<mrow>{inside}</mrow>{}</mrow>", fence(open), fence(close))
}

pub(super) fn bracketed(inside: &str) -> String {
    fenced(["(", ")"], inside)
}

/// Each item, or the first few and the last with `gap` between.
pub(super) fn abridged<T>(items: &[T], gap: &str, set: impl Fn(&T) -> String) -> Vec<String> {
    match items {
        [first, second, third, .., last] if items.len() > LONGEST_LIST => {
            vec![set(first), set(second), set(third), gap.into(), set(last)]
        }
        _ => items.iter().map(set).collect(),
    }
}

/// One letter, Greek if the text names one.
fn letter(text: &str) -> Option<&str> {
    let greek = GREEK.iter().find(|entry| entry.0 == text).map(|entry| entry.1);
    greek.or((text.chars().count() == 1).then_some(text))
}

/// `k_steel` and `k2` get a subscript. A word stays as it is written.
pub(super) fn name(text: &str) -> String {
    let digits = text.split_at(text.trim_end_matches(|sign: char| sign.is_ascii_digit()).len());
    let (head, tail) = text.split_once('_').filter(|parts| !parts.1.is_empty()).unwrap_or(digits);
    match letter(head) {
        None => token("mi", text),
        Some(head) if tail.is_empty() => token("mi", head),
        Some(head) => {
            let tag = if tail.parse::<u64>().is_ok() { "mn" } else { "mi" };
            pair("msub", &token("mi", head), &token(tag, letter(tail).unwrap_or(tail)))
        }
    }
}

/// Whether a number is written without a power of ten.
pub(super) fn is_plain(value: f64) -> bool {
    value == 0.0 || (1e-4..1e5).contains(&value.abs())
}

pub(super) fn number(value: f64) -> String {
    let digits = |text: &str| token("mn", &text.replace('-', "−"));
    let scientific = format!("{value:e}");
    match scientific.split_once('e').filter(|_| !is_plain(value)) {
        None => digits(&value.to_string()),
        Some((mantissa, exponent)) => {
            let power = pair("msup", &digits("10"), &digits(exponent));
            if mantissa == "1" { power } else { digits(mantissa) + &infix("×") + &power }
        }
    }
}
