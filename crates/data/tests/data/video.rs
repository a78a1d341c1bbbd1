use std::path::{Path, PathBuf};
use std::process::Command;

use latentfem_data::{FrameOptions, read_frames};

use crate::{Folder, assert_near, assert_refused, pixels};

fn ffmpeg(before: &str, input: &Path, after: &str, output: &Path) -> bool {
    let mut command = Command::new("ffmpeg");
    command.args(["-v", "quiet", "-y"]).args(before.split_whitespace()).arg("-i").arg(input);
    command.args(after.split_whitespace()).arg(output).status().unwrap().success()
}

/// Twelve frames of 64 by 32 at 10 a second. Frame n is black on the left and 20 n on the right.
fn film(folder: &Folder, name: &str, options: &str) -> PathBuf {
    let grey = (0..12 * 2048).map(|i| if i % 64 < 32 { 0 } else { (i / 2048 * 20) as u8 });
    let raw = folder.write("raw", grey.collect::<Vec<u8>>());
    let input = "-f rawvideo -pix_fmt gray -s 64x32 -framerate 10";
    assert!(ffmpeg(input, &raw, options, &folder.path(name)));
    folder.path(name)
}

#[test]
fn each_frame_comes_once_with_its_own_time() {
    let folder = Folder::new();
    let uneven = "-vf select=lt(n\\,3)+eq(n\\,7)+eq(n\\,11) -c:v ffv1 -f matroska";
    let options = FrameOptions { max_side: 2, ..Default::default() };
    let frames = read_frames(film(&folder, "http:-i", uneven), &options).unwrap();
    assert_eq!((frames.source_size, frames.channels), ([32, 64], 1));
    assert_near(frames.clips[0].times.as_ref().unwrap(), &[0.0, 0.1, 0.2, 0.7, 1.1], 1e-9);
    assert_near(&pixels(&frames, 3), &[0.0, 140.0 / 255.0], 0.01);
}

#[test]
fn rotation_comes_before_the_crop() {
    let folder = Folder::new();
    let mut bytes = std::fs::read(film(&folder, "a.mp4", "-c:v mpeg4 -q:v 1")).unwrap();
    // A quarter turn clockwise, in the matrix of the track's header.
    let matrix = bytes.windows(4).position(|name| name == b"tkhd").unwrap() + 44;
    let turn = [0i32, 1 << 16, 0, -1 << 16, 0].map(i32::to_be_bytes);
    bytes[matrix..matrix + 20].copy_from_slice(turn.as_flattened());
    let options =
        FrameOptions { crop: Some([1, 17, 30, 30]), size: Some([2, 1]), ..Default::default() };
    let frames = read_frames(folder.write("turned.mp4", bytes), &options).unwrap();
    assert_eq!((frames.source_size, frames.len(), frames.channels), ([64, 32], 12, 1));
    assert_near(&pixels(&frames, 10), &[0.0, 200.0 / 255.0], 0.02);
}

#[test]
fn a_truncated_video_is_refused() {
    let folder = Folder::new();
    for (name, options) in [
        ("a.mp4", "-c:v mjpeg"),
        ("b.mp4", "-c:v mjpeg -movflags faststart"),
        ("c.mkv", "-c:v ffv1"),
        ("d.avi", "-c:v rawvideo"),
    ] {
        let path = film(&folder, name, options);
        assert_eq!(read_frames(&path, &FrameOptions::default()).unwrap().len(), 12);
        let bytes = std::fs::read(path).unwrap();
        let cut = folder.write(name, &bytes[..bytes.len() * 3 / 4]);
        assert_refused(read_frames(cut, &FrameOptions::default()), &[name, "cut short"]);
    }
}

#[test]
fn a_name_with_a_pattern_in_it_is_one_file() {
    let folder = Folder::new();
    for (name, grey) in [("p1.pgm", 1), ("p2.pgm", 2), ("p%d.pgm", 51)] {
        folder.write(name, [&b"P5 2 2 255 "[..], &[grey; 4]].concat());
    }
    let frames = read_frames(folder.path("p%d.pgm"), &FrameOptions::default()).unwrap();
    assert_eq!(frames.len(), 1);
    assert_near(&pixels(&frames, 0), &[0.2; 4], 1e-6);
    let video = film(&folder, "100%d.mkv", "-c:v ffv1");
    assert_eq!(read_frames(video, &FrameOptions::default()).unwrap().len(), 12);
}

#[test]
fn deep_grey_keeps_its_counts() {
    let folder = Folder::new();
    let counts = Vec::from_iter((0..256u16).flat_map(|i| (300 + i).to_le_bytes()));
    for bits in [10, 12] {
        let (input, path) =
            (format!("-f rawvideo -pix_fmt gray{bits}le -s 16x16"), folder.path("a.mkv"));
        assert!(ffmpeg(&input, &folder.write("raw", &counts), "-c:v ffv1", &path));
        let frames = read_frames(path, &FrameOptions::default()).unwrap();
        assert_eq!(frames.range, [300.0, 555.0]);
        assert_near(&pixels(&frames, 0)[..2], &[0.0, 1.0 / 255.0], 1e-5);
    }
}

#[test]
fn an_animated_png_gives_all_its_frames() {
    let folder = Folder::new();
    let frames = read_frames(film(&folder, "a.png", "-f apng"), &FrameOptions::default()).unwrap();
    assert_near(&frames.clips[0].times.as_ref().unwrap()[10..], &[1.0, 1.1], 1e-9);
    assert_near(&pixels(&frames, 11)[63..65], &[220.0 / 255.0, 0.0], 1e-6);
}
