use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::{AnimationDecoder, RgbaImage, codecs::gif::GifDecoder};
use latentfem_report::*;

use crate::{AWKWARD, between, render};

fn png(html: &str, index: usize) -> RgbaImage {
    let bytes =
        BASE64_STANDARD.decode(between(html, "data:image/png;base64,", "\"")[index]).unwrap();
    image::load_from_memory(&bytes).unwrap().into_rgba8()
}

fn first_png(block: Block) -> RgbaImage {
    png(&render(block), 0)
}

fn map(x: &[f64], y: &[f64], values: &[f64], scale: Scale) -> RgbaImage {
    let (x, y, values) = (x.to_vec(), y.to_vec(), values.to_vec());
    first_png(Block::Map(Map { x, y, values, scale, ..Map::default() }))
}

fn assert_colour(image: &RgbaImage, place: (u32, u32), expected: [u8; 3]) {
    let found = image[place].0;
    assert!((0..3).all(|c| found[c].abs_diff(expected[c]) <= 6), "{found:?} at {place:?}");
}

fn decode(animation: &Animation) -> Vec<image::Frame> {
    let decoder = GifDecoder::new(Cursor::new(animation.gif().unwrap())).unwrap();
    decoder.into_frames().collect_frames().unwrap()
}

const VIRIDIS: [[u8; 3]; 3] = [[68, 1, 84], [33, 145, 140], [253, 231, 37]];

#[test]
fn a_map_has_y_upwards_and_uneven_nodes_in_place() {
    let values = [0.0, 1.0, 0.0, 0.5, 0.5, f64::NAN];
    let image = map(&[0.0, 1.0, 4.0], &[0.0, 1.0], &values, Scale::Sequential);
    assert_eq!(image.dimensions(), (480, 320));
    assert_colour(&image, (0, 319), VIRIDIS[0]);
    assert_colour(&image, (120, 319), VIRIDIS[2]);
    assert_colour(&image, (0, 0), VIRIDIS[1]);
    assert_eq!(image[(479, 0)].0[3], 0);
}

#[test]
fn a_diverging_map_is_white_at_zero_and_red_above() {
    let image = map(&[-1.0, 3.0], &[0.0], &[-1.0, 3.0], Scale::Diverging);
    assert_colour(&image, (120, 9), [242, 239, 238]);
    assert_colour(&image, (479, 9), [103, 0, 31]);
}

#[test]
fn detail_finer_than_a_pixel_is_averaged() {
    let x: Vec<f64> = (0..48_000).map(f64::from).collect();
    let stripes: Vec<f64> = x.iter().map(|x| x % 2.0).collect();
    assert_colour(&map(&x, &[0.0], &stripes, Scale::Sequential), (200, 9), VIRIDIS[1]);
}

#[test]
fn a_map_is_blank_where_values_run_out() {
    for a in AWKWARD {
        let image = map(&[a, -a, 0.5], &[0.0, 1.0], &[a, -a], Scale::Diverging);
        assert_eq!(image[(240, 0)].0[3], 0);
    }
}

#[test]
fn a_strip_keeps_rows_from_the_top_and_tints_hidden_pixels() {
    let picture =
        Picture { height: 2, width: 2, channels: 1, pixels: vec![0.2, 7.0, f32::NAN, 0.0] };
    let rows = vec![(String::new(), vec![picture])];
    let image = first_png(Block::Strip(Strip { rows, ..Strip::default() }));
    assert_colour(&image, (0, 0), [51; 3]);
    assert_colour(&image, (1, 0), [255; 3]);
    assert_colour(&image, (0, 1), [203, 213, 228]);
}

#[test]
fn a_gif_keeps_its_frames_colours_and_pace() {
    for (channels, tolerance) in [(1, 1.5), (3, 13.0)] {
        let frame = |t: usize| {
            let pixel = |i: usize| [i % 64, i / 64, 3 * t].map(|v| v as f32 / 64.0);
            let pixels = (0..48 * 64).flat_map(|i| pixel(i).into_iter().take(channels)).collect();
            Picture { height: 48, width: 64, channels, pixels }
        };
        let frames = (0..20).map(frame).collect();
        let animation = Animation { frames, seconds_per_frame: 0.04 };
        let decoded = decode(&animation);
        assert_eq!(decoded.len(), 20);
        for (found, given) in decoded.iter().zip(&animation.frames) {
            assert_eq!(found.delay().numer_denom_ms(), (40, 1));
            let found = found.buffer().pixels().flat_map(|p| &p.0[..channels]);
            let errors = found.zip(&given.pixels).map(|(&a, b)| (f32::from(a) - 255.0 * b).abs());
            let mean = errors.sum::<f32>() / given.pixels.len() as f32;
            assert!(mean < tolerance, "mean error {mean} of 255");
        }
    }
}

#[test]
fn malformed_frames_are_hidden_and_none_is_an_error() {
    let good = Picture { height: 2, width: 3, channels: 1, pixels: vec![1.0; 6] };
    let frames = vec![Picture { height: usize::MAX, ..good.clone() }, good];
    let decoded = decode(&Animation { frames, seconds_per_frame: f64::NAN });
    assert_colour(decoded[0].buffer(), (2, 1), [203, 213, 228]);
    assert_colour(decoded[1].buffer(), (2, 1), [255; 3]);
    std::assert_matches!(Animation::default().gif(), Err(Error::NoFrames));
}

#[test]
fn the_frames_of_a_map_share_one_colour_scale() {
    let frame = |value| Map { x: vec![0.0], y: vec![0.0], values: vec![value], ..Map::default() };
    let panels = vec![Panel::Maps([0.0, 4.0, 8.0].map(frame).into())];
    let html =
        render(Block::Player(vec![Take { times: vec![0.0, 1.0, 2.0], panels, ..Take::default() }]));
    for (index, colour) in VIRIDIS.into_iter().enumerate() {
        assert_colour(&png(&html, index), (9, 9), colour);
    }
}
