//! Names of columns, runs and files, without the differences that typing leaves.

use unicode_normalization::UnicodeNormalization;

/// A name without its case, spacing and last full stop, and with one form of each letter.
pub fn plain(name: &str) -> String {
    let (name, mut plain) = (String::from_iter(name.nfkc()), String::new());
    for word in name.split(|letter: char| letter.is_whitespace() || letter == '_') {
        // `T_1_12` is not `T_11_2`.
        if plain.ends_with(char::is_numeric) && word.starts_with(char::is_numeric) {
            plain.push(' ');
        }
        plain += word;
    }
    plain.trim_end_matches('.').to_lowercase()
}

/// An accent can be stored with its letter or after it. This is the first.
pub(crate) fn composed(name: &str) -> String {
    if name.is_ascii() { name.to_owned() } else { name.nfc().collect() }
}

/// Whether some of it was not UTF-8.
pub fn is_illegible(name: &str) -> bool {
    name.contains(char::REPLACEMENT_CHARACTER)
}

/// The index of the name itself, or else of the only one that could be meant by it.
pub(crate) fn find(wanted: &str, names: &[String]) -> Option<usize> {
    let exact = names.iter().position(|name| name == wanted && !is_illegible(name));
    exact.or_else(|| {
        let mut alike = (0..names.len()).filter(|&index| could_be(&names[index], wanted));
        alike.next().filter(|_| alike.next().is_none())
    })
}

fn could_be(name: &str, wanted: &str) -> bool {
    plain(name) == if is_illegible(name) { plain(&as_lost(wanted)) } else { plain(wanted) }
}

/// A name as it reads once the signs of its unit, and the accented letters of its longer words,
/// are lost. Any other lost character may be just what sets two names apart.
fn as_lost(name: &str) -> String {
    const LOST: &str = "\u{fffd}";
    let word = |word: &str| match word.chars().filter(char::is_ascii_alphabetic).count() {
        ..3 => word.to_owned(),
        _ => word.replace(|letter| ('À'..='ÿ').contains(&letter), LOST),
    };
    let name = String::from_iter(composed(name).split_inclusive([' ', '_', '(', '[']).map(word));
    let (label, unit) = name.split_at(name.find(['(', '[']).unwrap_or(name.len()));
    label.replace('°', LOST) + &unit.replace(['°', 'µ', 'μ', '²', '³'], LOST)
}
