//! Runs that earlier versions saved must open whole. Never rewrite a folder in `tests/saved`: when
//! the format changes, add another.

use std::path::Path;

use latentfem::{Destination, Files, Options, Problem, SavedRun};
use latentfem_data::read_npz;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::support::{Folder, assert_close, explained, values};

#[test]
fn saved_runs_give_their_fields_again() {
    let formats = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/saved");
    for name in ["format-1/sensors", "format-1/video"] {
        let (folder, problem) = (formats.join(name), Problem::from_text("", ""));
        let run = SavedRun::open(&folder).unwrap();
        let outcome =
            explained(&problem, latentfem::predict(&run, &problem, None, &Options::default()));
        let saved = read_npz(folder.join("fields.npz")).unwrap();
        assert!(saved.iter().any(|(name, ..)| name == "u_sd"));
        for (name, _, expected) in saved {
            assert_close(&values(&outcome, &name), &expected, 1e-6);
        }
    }
}

fn fixture(name: &str) -> Files {
    Files::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/saved").join(name)).unwrap()
}

/// Why a run with no problem of its own cannot be carried on to a time that does not exist.
fn refusal(files: &Files) -> String {
    let (problem, options) = (Problem::from_text("", ""), Options::default());
    let run = SavedRun::from_files(files);
    let outcome = run.and_then(|run| latentfem::predict(&run, &problem, Some(f64::NAN), &options));
    outcome.err().expect("there is no such time").to_string()
}

fn with_a_flipped_bit(files: &Files, name: &str, random: &mut Xoshiro256PlusPlus) -> Files {
    let mut files = files.clone();
    let bytes = files.0.get_mut(name).unwrap();
    // The seal's own mark may be lost, which harms nothing else.
    let at = random.random_range(0..bytes.len() - 19);
    bytes[at] ^= 1 << random.random_range(0..8);
    files
}

#[test]
fn a_newer_format_is_refused() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("run")).unwrap();
    folder.write("run/summary.json", r#"{"format": 2}"#).write("run/state.msgpack", "unknown");
    for command in ["predict", "update"] {
        let exit = folder.run(&format!("{command} run --out next"));
        let message = "run has format 2, which is newer than this program; upgrade latentfem";
        assert!(exit.status == 2 && exit.stderr.contains(message), "{}", exit.stderr);
    }
}

#[test]
fn one_wrong_bit_in_a_run_is_noticed() {
    let (folder, random) = (Folder::new(), &mut Xoshiro256PlusPlus::seed_from_u64(1));
    let formats = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/saved");
    let (run, problem) = (SavedRun::open(formats.join("format-1/video")), folder.problem(""));
    let outcome = latentfem::predict(&run.unwrap(), &problem, None, &Options::default());
    outcome.unwrap().save(Destination::new(folder.path("run"), false).unwrap()).unwrap();
    let files = Files::read(folder.path("run")).unwrap();
    assert!(refusal(&files).contains("not after the last reading"));
    for name in ["state.msgpack", "readings.msgpack", "weights.safetensors"].repeat(20) {
        let message = refusal(&with_a_flipped_bit(&files, name, random));
        assert!(message.contains(&format!("{name}: it is damaged")), "{message}");
    }
}

#[test]
fn damage_to_a_run_with_no_checksums_causes_no_panic() {
    let random = &mut Xoshiro256PlusPlus::seed_from_u64(2);
    for files in ["format-1/sensors", "format-1/video"].map(fixture) {
        let names = ["state.msgpack", "readings.msgpack"].repeat(150).into_iter();
        let messages = names.map(|name| refusal(&with_a_flipped_bit(&files, name, random)));
        assert!(messages.filter(|message| message.contains("do not fit together")).count() > 0);

        // A list that claims four billion items, and lists within lists without end.
        let deep = [&b"\x81\xa1?"[..], &[0x91; 100_000]].concat();
        for state in [b"\x81\xa8unknowns\xdd\xff\xff\xff\xff".to_vec(), deep] {
            let mut files = files.clone();
            files.0.insert("state.msgpack".into(), state);
            assert!(refusal(&files).contains("not a whole latentfem run"));
        }
    }
}
