//! Runs that earlier versions saved must open whole. Never rewrite a folder in `tests/saved`: when
//! the format changes, add another.

use std::path::Path;

use latentfem::{Options, Problem, SavedRun};
use latentfem_data::read_npz;

use crate::support::{assert_close, explained, values};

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
