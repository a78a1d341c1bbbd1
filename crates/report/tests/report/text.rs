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
    let chart = Chart::new(s(), [&s(), &s()], series);
    let map = Map { title: s(), x_label: s(), y_label: s(), z_label: s(), ..Map::default() };
    let notice = Notice { level: Level::Bad, heading: s(), text: s() };
    let panels = vec![Panel::Pictures(s(), frames.clone())];
    let blocks = vec![
        Block::Table(Table { header: vec![s()], rows: vec![vec![s()]] }),
        Block::Text(s()),
        Block::Code(s()),
        Block::Notices(vec![notice.clone()]),
        Block::Equations(Equations { main: vec![], groups: vec![(s(), vec![])] }),
        Block::Chart(chart),
        Block::Map(map),
        Block::Strip(Strip { title: s(), columns: vec![s()], rows: vec![(s(), frames)] }),
        Block::Player(vec![Take { name: s(), panels, ..Take::default() }; 2]),
    ];
    let page = Page {
        title: s(),
        lead: s(),
        answers: vec![Answer { value: s(), note: s(), ..Answer::default() }],
        verdict: notice.clone(),
        notices: vec![notice],
        sections: vec![Section { heading: s(), text: s(), blocks }],
        clock: None,
    };
    let html = page.render().unwrap();
    assert_eq!(html.matches("<script").count(), 1);
    assert_eq!(html.matches("&quot;&gt;&lt;script&gt;{{ 1 }}&amp;").count(), 42);
}

#[test]
fn an_answer_has_its_powers_of_ten_raised() {
    let (value, note) = ("-9.7e-5".into(), "between 1e12 and well-nigh 3".into());
    let answers = vec![Answer { value, note, ..Answer::default() }];
    let html = Page { answers, ..Page::default() }.render().unwrap().replace('\u{202f}', " ");
    assert!(html.contains("−9.7 × 10⁻⁵") && html.contains("between 1 × 10¹² and well-nigh 3"));
}

#[test]
fn columns_of_numbers_align_right_in_a_ragged_table() {
    let rows = [&["D", "9.28e-5", "3 sensors read too high", "95%"][..], &["b", "-0.3"]];
    let rows = rows.map(|row| row.iter().map(|&cell| cell.into()).collect()).to_vec();
    let html = render(Block::Table(Table { header: vec![], rows }));
    assert_eq!(between(&html, "<td class=\"number\">", "<"), ["9.28e-5", "95%", "-0.3", ""]);
}
