//! An IDX file, plain or gzipped, read as a table and as frames.

#![no_main]

use latentfem_data::{FrameOptions, TableOptions, read_frames, read_table};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if !bytes.starts_with(&[0, 0]) && !bytes.starts_with(&[0x1f, 0x8b]) {
        return;
    }
    // Under this name, what is no IDX file is not handed to ffmpeg.
    let file = tempfile::Builder::new().suffix(".h5").tempfile().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let _ = read_table(file.path(), &TableOptions::default());
    for timed in [false, true] {
        if let Ok(frames) = read_frames(&file, &FrameOptions { timed, ..Default::default() }) {
            let mut values = vec![0.0; frames.height * frames.width * frames.channels];
            frames.fill(frames.len() - 1, &mut values);
        }
    }
});
