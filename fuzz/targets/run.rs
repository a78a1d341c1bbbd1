//! A saved run's state, readings and weights, parted by `@@@@`, as `predict` takes them up.

#![no_main]

use latentfem::{Files, Options, Problem, SavedRun, predict};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut files = Files::<Vec<u8>>::default();
    files.0.insert("summary.json".into(), br#"{"format": 1}"#.into());
    let mut rest = bytes;
    for name in ["state.msgpack", "readings.msgpack", "weights.safetensors"] {
        let end = rest.array_windows().position(|mark| mark == b"@@@@").unwrap_or(rest.len());
        files.0.insert(name.into(), rest[..end].into());
        rest = rest.get(end + 4..).unwrap_or_default();
    }
    // A time that is refused stops it once the study is restored, before any filter runs.
    if let Ok(run) = SavedRun::from_files(&files) {
        let problem = Problem::from_text("", "");
        assert!(predict(&run, &problem, Some(f64::NAN), &Options::default()).is_err());
    }
});
