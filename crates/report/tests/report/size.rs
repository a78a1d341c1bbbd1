//! Pages whose contents would be far over the limit.

use latentfem_report::*;

use crate::{between, render};

/// Values that do not compress.
fn noise(count: usize) -> impl Iterator<Item = f64> {
    (0..count).map(|i| (i as f64).powi(2).sin().abs())
}

fn assert_reduced(html: &str) {
    assert!(html.len() < 10_000_000 && html.ends_with("</html>"), "{} bytes", html.len());
    assert!(html.contains("leaves out some frames and detail"));
}

#[test]
fn long_noisy_footage_keeps_its_first_and_last_frame() {
    let pixels = noise(200 * 200).map(|value| value as f32).collect();
    let panels = vec![Panel::Pictures(
        String::new(),
        vec![Picture { height: 200, width: 200, channels: 1, pixels }; 300],
    )];
    let times = (0..300).map(f64::from).collect();
    let html = render(Block::Player(vec![Take { times, panels, ..Take::default() }; 2]));
    assert_reduced(&html);
    let moments = between(&html, ">t = ", "<");
    assert_eq!((moments[0], moments[moments.len() - 1]), ("0", "299"));
    assert_eq!(html.matches("<img").count(), moments.len());
}

#[test]
fn many_dense_charts_are_all_kept() {
    let x = Vec::from_iter((0..5000).map(f64::from));
    let series = vec![Series { x, y: noise(5000).collect(), ..Series::default() }];
    let blocks = vec![Block::Chart(Chart { series, ..Chart::default() }); 250];
    let sections = vec![Section { blocks, ..Section::default() }];
    let html = Page { sections, ..Page::default() }.render().unwrap();
    assert_reduced(&html);
    assert_eq!(html.matches("<figure").count(), 250);
}

#[test]
fn huge_texts_and_tables_are_cut() {
    let text = "<é".repeat(10_000);
    let notices = vec![Notice { text: text.clone(), ..Notice::default() }; 300];
    let table = Table { header: vec![], rows: vec![vec!["1".into(); 3]; 100_000] };
    let blocks = vec![Block::Table(table), Block::Code(text.repeat(1000))];
    let sections = vec![Section { blocks, ..Section::default() }];
    let html = Page { title: text, notices, sections, ..Page::default() }.render().unwrap();
    assert_reduced(&html);
    let more: usize = between(&html, ">And ", " more rows")[0].parse().unwrap();
    assert_eq!(html.matches("<tr>").count() + more, 100_000);
}

#[test]
fn even_markup_that_cannot_be_cut_is_held_to_the_limit() {
    let answers = vec![Answer { name: MathMl("<math/>".repeat(1_500_000)), ..Answer::default() }];
    assert_reduced(&Page { answers, ..Page::default() }.render().unwrap());
}
