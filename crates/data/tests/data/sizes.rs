//! Small files that claim, or unpack to, more than the limits allow.

use latentfem_data::{FrameOptions, TableOptions, read_frames, read_table};

use crate::{Folder, assert_refused, npy, read, zipped};

#[test]
fn text_that_is_too_wide_is_refused() {
    assert_refused(read(format!("t,y\n0,1\n{}", "1".repeat(3 << 20))), &["line 3", "megabyte"]);
    assert_refused(read("1,".repeat(100_001) + "1\n"), &["100,000 columns"]);
}

#[test]
fn an_archive_that_unpacks_to_too_much_is_refused() {
    let folder = Folder::new();
    // Bytes that do not compress make the archive large enough for its header to be believed.
    let filler = (0..600_000u64).map(|i| (i * i * i % 65521) as u8 ^ (i * i % 1_000_003) as u8);
    let filler = Vec::from_iter(filler);
    let bomb = |shape| {
        let parts = [("a.npy", &npy("'|u1'", false, shape, &[])[..]), ("filler", &filler)];
        folder.write("a.npz", zipped(&parts))
    };
    let table = |shape| read_table(bomb(shape), &TableOptions::default());
    assert_refused(table("(300000000,)"), &["268 million values"]);
    assert_refused(table("(2, 1000000)"), &["100,000 columns"]);
    let frames = |shape| read_frames(bomb(shape), &FrameOptions::default());
    assert_refused(frames("(1, 24000, 24000)"), &["512 MB"]);
    assert_refused(frames("(20000000, 2, 2)"), &["16 million frames"]);

    assert_refused(read(zipped(&[("xl/sharedStrings.xml", &vec![0; 1 << 27])])), &["unpacks"]);
    assert_refused(read(b"\x93NUMPY\x02\x00\xff\xff\xff\xff"), &["header of more than"]);
}

#[test]
fn a_huge_picture_is_refused() {
    let folder = Folder::new();
    image::RgbaImage::new(1, 1).save(folder.path("a.gif")).unwrap();
    let mut bytes = std::fs::read(folder.path("a.gif")).unwrap();
    bytes[6..10].fill(0xff);
    assert_refused(
        read_frames(folder.write("a.gif", bytes), &FrameOptions::default()),
        &["512 MB"],
    );
}
