//! A formula, in the place of a problem that its first byte picks.

#![no_main]

#[path = "../../crates/lang/tests/language/exercise.rs"]
mod exercise;

use latentfem_lang::Source;

const PROBLEM: &str = "
domain = { x = [0, 1], y = [0, 1] }
parameters = { a = 'normal(0, 1)', k = 2 }
fields.u.equation = 'u_t = k*u_xx'
fields.v = { size = 2, equation = 'v_t = 0' }
data.log.file = 'log.csv'
";
const KEYS: [&str; 7] = [
    "parameters.k",
    "random.r",
    "fields.u.equation",
    "fields.v.equation",
    "fields.u.initial",
    "fields.u.boundary.all",
    "data.log.observe.value",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&place, formula)) = bytes.split_first() else { return };
    let (key, formula) = (KEYS[usize::from(place) % KEYS.len()], String::from_utf8_lossy(formula));
    let mut source = Source::new("p.toml", PROBLEM);
    source.set(format!("{key}='''{formula}'''"));
    exercise::exercise(&source);
});
