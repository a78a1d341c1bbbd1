//! A problem file, then a `--set` after each zero byte.

#![no_main]

#[path = "../../crates/lang/tests/language/exercise.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let mut parts = text.split('\0');
    let mut source = latentfem_lang::Source::new("p.toml", parts.next().unwrap_or_default());
    parts.for_each(|setting| source.set(setting));
    exercise::exercise(&source);
});
