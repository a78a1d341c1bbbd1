//! IDX files of every type, whole and damaged.

use latentfem_data::{FrameOptions, TableOptions, read_frames, read_table};

use crate::{Folder, column};

fn idx(code: u8, shape: &[u32], items: &[u8]) -> Vec<u8> {
    let sides = shape.iter().flat_map(|side| side.to_be_bytes());
    [&[0, 0, code, shape.len() as u8], &sides.collect::<Vec<_>>()[..], items].concat()
}

#[test]
fn each_type_gives_its_values() {
    let folder = Folder::new();
    for (code, item, value) in [
        (0x08, &[200][..], 200.0),
        (0x09, &(-7i8).to_be_bytes(), -7.0),
        (0x0b, &(-300i16).to_be_bytes(), -300.0),
        (0x0c, &(-70_000i32).to_be_bytes(), -70_000.0),
        (0x0d, &1.5f32.to_be_bytes(), 1.5),
        (0x0e, &0.1f64.to_be_bytes(), 0.1),
    ] {
        let path = folder.write("labels", idx(code, &[3], &item.repeat(3)));
        assert_eq!(column(&read_table(path, &TableOptions::default()).unwrap(), "1"), [value; 3]);
    }
}

#[test]
fn a_header_is_believed_only_as_far_as_the_file_goes() {
    let (folder, sides) = (Folder::new(), [0, 1, 3, 4, 1 << 16, u32::MAX]);
    let options = FrameOptions { timed: false, ..Default::default() };
    for index in 0..sides.len().pow(3) {
        let shape = [1, 6, 36].map(|step| sides[index / step % 6]);
        for shape in [&shape[..2], &shape] {
            let path = folder.write("digits", idx(0x08, shape, &[9; 12]));
            let count: f64 = shape.iter().map(|&side| f64::from(side)).product();
            let frames = read_frames(&path, &options).is_ok();
            let table = read_table(&path, &TableOptions::default()).is_ok();
            assert_eq!(frames, (1.0..=12.0).contains(&count), "{shape:?}");
            assert_eq!(table, frames && shape.len() == 2, "{shape:?}");
        }
    }
}
