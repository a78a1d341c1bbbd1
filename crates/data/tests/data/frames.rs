use std::fs::File;
use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use image::codecs::gif::GifEncoder;
use image::metadata::Orientation;
use image::{Delay, DynamicImage, GrayImage, Luma, Rgba, RgbaImage};
use latentfem_data::{Error, FrameOptions, Frames, NpzWriter, read_frames};
use tiff::encoder::{
    TiffEncoder,
    colortype::{Gray8, Gray16},
};

use crate::{Folder, assert_near, assert_refused, doubles, npy, pixels};

const NAN: f64 = f64::NAN;

fn from_array(bytes: Vec<u8>, options: FrameOptions) -> Result<Frames, Error> {
    read_frames(Folder::new().write("clip.npy", bytes), &options)
}

fn from_doubles(shape: &str, values: &[f64], options: FrameOptions) -> Result<Frames, Error> {
    from_array(npy("'<f8'", false, shape, &doubles(values.iter().copied())), options)
}

fn lengths(frames: &Frames) -> Vec<usize> {
    frames.clips.iter().map(|clip| clip.frames.len()).collect()
}

fn levels(frames: &Frames, frame: usize) -> Vec<u8> {
    pixels(frames, frame).iter().map(|value| (value * 255.0).round() as u8).collect()
}

#[test]
fn the_shape_decides_runs_time_and_colour() {
    let bytes: Vec<u8> = (0..120).collect();
    for (shape, timed, clips, sides) in [
        ("(4, 5, 6)", true, vec![4], [5, 6, 1]),
        ("(2, 2, 5, 6)", true, vec![2, 2], [5, 6, 1]),
        ("(2, 4, 5, 3)", true, vec![2], [4, 5, 3]),
        ("(2, 3, 2, 10, 1)", true, vec![3, 3], [2, 10, 1]),
        ("(4, 5, 6)", false, vec![1; 4], [5, 6, 1]),
        ("(5, 6, 4)", false, vec![1], [5, 6, 3]),
    ] {
        let options = FrameOptions { timed, ..Default::default() };
        let frames = from_array(npy("'|u1'", false, shape, &bytes), options).unwrap();
        assert_eq!([frames.height, frames.width, frames.channels], sides, "{shape}");
        assert_eq!((frames.has_run_axis, lengths(&frames)), (clips.len() > 1, clips), "{shape}");
        assert_eq!(
            levels(&frames, frames.len() - 1).last(),
            Some(&if shape == "(5, 6, 4)" { 118 } else { 119 })
        );
    }
    let flat = from_array(npy("'|u1'", false, "(10, 12)", &bytes), FrameOptions::default());
    assert_refused(flat, &["clip.npy", "[10, 12]", "[t, row, column]"]);
    assert_eq!(levels(&Frames::from_bytes([2, 3, 4, 5, 1], bytes.clone()), 5), bytes[100..]);
}

#[test]
fn fortran_order_gives_the_same_frames() {
    let sides = [2, 3, 4, 5, 3];
    let mut stored = vec![0u8; 360];
    for (place, value) in stored.iter_mut().enumerate() {
        let mut rest = place;
        *value = sides.iter().fold(0, |index, side| {
            let along = rest % side;
            rest /= side;
            index * side + along
        }) as u8;
    }
    let frames =
        from_array(npy("'|u1'", true, "(2, 3, 4, 5, 3)", &stored), Default::default()).unwrap();
    let all: Vec<u8> = (0..6).flat_map(|frame| levels(&frames, frame)).collect();
    assert_eq!(all, (0..360).map(|index| index as u8).collect::<Vec<_>>());
}

#[test]
fn floats_are_mapped_without_clipping() {
    let read = |values: [f64; 2], range| {
        let frames =
            from_doubles("(1, 1, 2)", &values, FrameOptions { range, ..Default::default() })
                .unwrap();
        [pixels(&frames, 0), frames.range.into()].concat()
    };
    assert_near(&read([0.25, 0.5], None), &[0.25, 0.5, 0.0, 1.0], 1e-5);
    assert_near(&read([-3.0, 5.0], None), &[0.0, 1.0, -3.0, 5.0], 1e-5);
    assert_near(&read([1.0, 9.0], Some([-3.0, 5.0])), &[0.5, 1.0, -3.0, 5.0], 1e-5);
}

#[test]
fn nan_hides_pixels_and_frames() {
    let values = [[0.5, NAN], [NAN; 2], [0.25; 2], [1.0; 2], [NAN; 2], [NAN; 2]];
    let frames = from_doubles("(2, 3, 1, 2)", values.as_flattened(), Default::default()).unwrap();
    assert_eq!(lengths(&frames), [3, 3]);
    assert_eq!([0, 1, 2].map(|frame| frames.is_missing(frame)), [false, true, false]);
    assert!(frames.has_hidden_pixels());
    assert_near(
        &[0, 1, 2, 3].map(|i| pixels(&frames, i)).concat(),
        values[..4].as_flattened(),
        1e-5,
    );
}

#[test]
fn frames_stay_grey_until_one_has_colour() {
    let read = |bytes: &[u8]| {
        from_array(npy("'|u1'", false, "(2, 1, 2, 3)", bytes), Default::default()).unwrap()
    };
    assert_eq!(levels(&read(&[1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4]), 1), [3, 4]);
    assert_eq!(levels(&read(&[1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 5, 6]), 0), [1, 1, 1, 2, 2, 2]);
}

#[test]
fn scaling_averages_areas() {
    let row = [0.0, 0.3, 0.9, NAN, 0.6, 0.6];
    let read = |options| pixels(&from_doubles("(1, 3, 6)", &row.repeat(3), options).unwrap(), 0);
    let narrow =
        FrameOptions { crop: Some([0, 1, 3, 2]), size: Some([1, 2]), ..Default::default() };
    assert_near(&read(narrow), &[0.1, 0.7], 1e-5);
    assert_near(&read(FrameOptions { max_side: 2, ..Default::default() }), &[0.4, 0.6], 1e-5);
    let outside = FrameOptions { crop: Some([4, 0, 3, 1]), ..Default::default() };
    assert_refused(from_doubles("(1, 1, 6)", &row, outside), &["`crop`", "6 wide"]);
}

#[test]
fn corners_undo_a_perspective() {
    // The point (u, v) of the plate is seen at (10 + 150 u, 10 + 120 v) / (1 + u / 2 + v / 4).
    let seen = |u: f64, v: f64| {
        [10.0 + 150.0 * u, 10.0 + 120.0 * v].map(|x| x / (1.0 + u / 2.0 + v / 4.0))
    };
    let coordinates =
        (0..120 * 120).flat_map(|i| [i % 120, i / 120, 0]).map(|x| (f64::from(x) + 0.5) / 120.0);
    let coordinates: Vec<f64> = coordinates.collect();
    let mut corners = [seen(0.0, 0.0), seen(1.0, 0.0), seen(1.0, 1.0), seen(0.0, 1.0)];
    let read = |corners| {
        let options =
            FrameOptions { corners: Some(corners), size: Some([16, 20]), ..Default::default() };
        from_doubles("(1, 120, 120, 3)", &coordinates, options)
    };
    for (i, pixel) in pixels(&read(corners).unwrap(), 0).chunks(3).enumerate() {
        let expected = seen(((i % 20) as f64 + 0.5) / 20.0, ((i / 20) as f64 + 0.5) / 16.0);
        assert_near(&[pixel[0] * 120.0, pixel[1] * 120.0], &expected, 0.1);
    }
    corners.swap(2, 3);
    assert_refused(read(corners), &["`corners`", "in order"]);
}

#[test]
fn a_mask_hides_what_it_touches() {
    let folder = Folder::new();
    let mask = GrayImage::from_fn(6, 2, |x, y| Luma([if (x, y) == (2, 1) { 0 } else { 255 }]));
    mask.save(folder.path("mask.png")).unwrap();
    let options =
        FrameOptions { mask: Some(folder.path("mask.png")), max_side: 3, ..Default::default() };
    let frames = from_doubles("(1, 2, 6)", &[1.0; 12], options.clone()).unwrap();
    assert_near(&pixels(&frames, 0), &[1.0, NAN, 1.0], 0.0);
    assert_refused(from_doubles("(1, 6, 2)", &[1.0; 12], options), &["`mask`", "2 by 6"]);
}

#[test]
fn an_archive_gives_times_and_may_need_a_choice() {
    let folder = Folder::new();
    let mut writer = NpzWriter::new(File::create(folder.path("a.npz")).unwrap());
    writer.add("t", &[2], [5.0, 5.5]).unwrap();
    writer.add("left", &[2, 2, 2], [0.0; 8]).unwrap();
    writer.add("right", &[2, 2, 2], [1.0; 8]).unwrap();
    writer.finish().unwrap();
    let read =
        |array| read_frames(folder.path("a.npz"), &FrameOptions { array, ..Default::default() });
    assert_refused(read(None), &["`array`", "left", "right"]);
    let frames = read(Some("right".into())).unwrap();
    assert_eq!((pixels(&frames, 1), &frames.clips[0].times), (vec![1.0; 4], &Some(vec![0.0, 0.5])));
}

#[test]
fn idx_files_are_read_packed_or_not() {
    let plain = [0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 2, 10, 20, 30, 40];
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed.write_all(&plain).unwrap();
    let (folder, options) = (Folder::new(), FrameOptions { timed: false, ..Default::default() });
    for bytes in [plain.to_vec(), packed.finish().unwrap()] {
        assert_eq!(
            levels(&read_frames(folder.write("digits", &bytes), &options).unwrap(), 1),
            [30, 40]
        );
        assert_refused(read_frames(folder.write("cut", &bytes[..19]), &options), &["cut"]);
    }
}

#[test]
fn a_gif_keeps_its_delays() {
    let folder = Folder::new();
    let frames = [(0, 20), (100, 50), (200, 10)].map(|(grey, delay)| {
        let picture = RgbaImage::from_pixel(2, 1, Rgba([grey, grey, grey, 255]));
        image::Frame::from_parts(picture, 0, 0, Delay::from_numer_denom_ms(delay, 1))
    });
    GifEncoder::new(File::create(folder.path("a.gif")).unwrap()).encode_frames(frames).unwrap();
    let frames = read_frames(folder.path("a.gif"), &FrameOptions::default()).unwrap();
    assert_eq!(frames.clips[0].times, Some(vec![0.0, 0.02, 0.07]));
    assert_eq!(levels(&frames, 2), [200, 200]);
}

#[test]
fn a_truncated_picture_is_refused() {
    let folder = Folder::new();
    let picture = GrayImage::from_fn(64, 64, |x, y| Luma([(x * x * y) as u8]));
    for name in ["a.jpg", "a.png", "a.bmp", "a.tif"] {
        picture.save(folder.path(name)).unwrap();
        assert_eq!(read_frames(folder.path(name), &FrameOptions::default()).unwrap().len(), 1);
        let bytes = std::fs::read(folder.path(name)).unwrap();
        let cut = folder.write(name, &bytes[..bytes.len() * 3 / 4]);
        assert_refused(read_frames(cut, &FrameOptions::default()), &[name, "cut short"]);
    }
}

#[test]
fn a_tiff_stack_keeps_sixteen_bits() {
    let folder = Folder::new();
    let mut encoder = TiffEncoder::new(File::create(folder.path("a.tif")).unwrap()).unwrap();
    for page in [[100, 40000], [30000, 30001]] {
        encoder.write_image::<Gray16>(2, 1, &page).unwrap();
    }
    let frames = read_frames(folder.path("a.tif"), &FrameOptions::default()).unwrap();
    let values: Vec<f64> = pixels(&frames, 1).iter().map(|value| 100.0 + 39900.0 * value).collect();
    assert_eq!((frames.range, frames.bytes()), ([100.0, 40000.0], 8));
    assert_near(&values, &[30000.0, 30001.0], 0.35);
}

#[test]
fn a_tiff_is_turned_upright() {
    let folder = Folder::new();
    for orientation in 1..=8u16 {
        let mut encoder = TiffEncoder::new(File::create(folder.path("a.tif")).unwrap()).unwrap();
        let mut page = encoder.new_image::<Gray8>(3, 2).unwrap();
        page.encoder().write_tag(tiff::tags::Tag::Orientation, orientation).unwrap();
        page.write_data(&[1, 2, 3, 4, 5, 6]).unwrap();
        let mut turned = DynamicImage::from(GrayImage::from_raw(3, 2, (1..=6).collect()).unwrap());
        turned.apply_orientation(Orientation::from_exif(orientation as u8).unwrap());
        let frames = read_frames(folder.path("a.tif"), &FrameOptions::default()).unwrap();
        assert_eq!(
            (frames.width as u32, levels(&frames, 0)),
            (turned.width(), turned.into_bytes())
        );
    }
}

#[test]
fn what_follows_a_jpeg_is_ignored() {
    let folder = Folder::new();
    GrayImage::from_pixel(8, 8, Luma([128])).save(folder.path("a.jpg")).unwrap();
    let bytes = [std::fs::read(folder.path("a.jpg")).unwrap(), vec![1, 0xff, 0xda, 2]].concat();
    let frames = read_frames(folder.write("A.JPG", bytes), &FrameOptions::default()).unwrap();
    assert_eq!(levels(&frames, 0), [128; 64]);
}

#[test]
fn folders_are_read_in_natural_order() {
    let folder = Folder::new();
    let save = |name, width, grey| {
        GrayImage::from_pixel(width, 1, Luma([grey])).save(folder.path(name)).unwrap()
    };
    for (name, grey) in
        [("run10/f1.png", 4), ("run9/f10.png", 3), ("run9/f2.bmp", 1), ("run9/f09.png", 2)]
    {
        save(name, 1, grey);
    }
    folder.write("run9/notes.txt", "three frames");
    let read = |name| read_frames(folder.path(name), &FrameOptions::default());
    let set = read_frames(folder.0.path(), &FrameOptions::default()).unwrap();
    assert_eq!([0, 1, 2, 3].map(|frame| levels(&set, frame)[0]), [1, 2, 3, 4]);
    assert_eq!((lengths(&set), &*set.clips[1].name), (vec![3, 1], "run10"));
    assert!(set.has_run_axis && !read("run9").unwrap().has_run_axis);
    save("run9/f11.png", 2, 0);
    assert_refused(read("run9"), &["f11.png", "2 by 1"]);

    folder.write("heat/5.txt", "20.0\t30.0\n");
    folder.write("heat/10.txt", "40.0\t60.0\n");
    assert_near(&pixels(&read("heat").unwrap(), 1), &[0.5, 1.0], 1e-4);
}
