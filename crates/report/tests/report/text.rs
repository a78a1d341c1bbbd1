use latentfem_report::*;

use crate::{between, render};

#[test]
fn numbers_keep_their_significant_digits() {
    let cases = [
        (4.01294, 4, "4.013"),
        (9.2811e-5, 3, "9.28e-5"),
        (1254.0, 3, "1250"),
        (-7.8e8, 4, "-7.8e8"),
        (999_999.9, 3, "1e6"),
        (0.099_99, 2, "0.1"),
        (-0.0, 3, "0"),
        (27.0, 0, "30"),
        (f64::NAN, 3, "NaN"),
        (f64::NEG_INFINITY, 3, "-inf"),
    ];
    for (value, digits, expected) in cases {
        assert_eq!(number(value, digits), expected);
    }
}

#[test]
fn every_string_stays_text() {
    let s = || String::from("\"><script>{{ 1 }}&");
    let series = vec![Series { label: s(), ..Series::default() }];
    let frames = vec![Picture::default()];
    let blocks = vec![
        Block::Table(Table { header: vec![s()], rows: vec![vec![s()]] }),
        Block::Code(s()),
        Block::Chart(Chart { title: s(), x_label: s(), y_label: s(), log_y: false, series }),
        Block::Map(Map { title: s(), x_label: s(), y_label: s(), ..Map::default() }),
        Block::Strip(Strip { title: s(), columns: vec![s()], rows: vec![(s(), frames.clone())] }),
        Block::Animation(Animation { title: s(), frames, seconds_per_frame: 0.1 }),
    ];
    let notices = vec![Notice { level: Level::Bad, text: s() }];
    let sections = vec![Section { heading: s(), text: s(), blocks }];
    let html = Page { title: s(), lead: s(), notices, sections }.render().unwrap();
    assert!(!html.contains("<script"));
    assert_eq!(html.matches("&quot;&gt;&lt;script&gt;{{ 1 }}&amp;").count(), 24);
}

#[test]
fn columns_of_numbers_align_right_in_a_ragged_table() {
    let rows = [&["D", "9.28e-5", "3 sensors read too high", "95%"][..], &["b", "-0.3"]];
    let rows = rows.map(|row| row.iter().map(|&cell| cell.into()).collect()).to_vec();
    let html = render(Block::Table(Table { header: vec![], rows }));
    assert_eq!(between(&html, "<td class=\"number\">", "<"), ["9.28e-5", "95%", "-0.3", ""]);
}
