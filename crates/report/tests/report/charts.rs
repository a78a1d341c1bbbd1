use latentfem_report::*;

use crate::{AWKWARD, between, render};

fn series(y: Vec<f64>) -> Series {
    Series { x: (0..y.len()).map(|i| i as f64).collect(), y, ..Series::default() }
}

fn chart(series: Vec<Series>, log_y: bool) -> String {
    render(Block::Chart(Chart { series, log_y, ..Chart::default() }))
}

/// The runs of the topmost path, as fractions of the plot from its lower left corner.
fn runs(html: &str) -> Vec<Vec<[f64; 2]>> {
    let point = |text: &str| {
        let (x, y) = text.trim_end_matches("h0").split_once(',').unwrap();
        [x.parse::<f64>().unwrap() / 4000.0, 1.0 - y.parse::<f64>().unwrap() / 4000.0]
    };
    let path = between(html, " d=\"M", "\"").pop().unwrap();
    path.split('M').map(|run| run.split(' ').map(point).collect()).collect()
}

fn wiggle(n: usize) -> Vec<f64> {
    (0..n).map(|i| (i as f64).powi(2).sin()).collect()
}

#[test]
fn points_lie_level_with_their_ticks() {
    let html = chart(vec![series(vec![1.0, 10.0, 100.0, 1000.0])], true);
    let ticks = between(&html, "<text class=\"y\" x=\"-7\" y=\"", "<");
    assert_eq!(ticks.len(), 4);
    for ((tick, point), label) in ticks.iter().zip(&runs(&html)[0]).zip(["1", "10", "100", "1000"])
    {
        let (percent, text) = tick.split_once("%\">").unwrap();
        assert_eq!(text, label);
        assert!((1.0 - percent.parse::<f64>().unwrap() / 100.0 - point[1]).abs() < 1e-3);
    }
}

#[test]
fn missing_values_break_a_line() {
    let html = chart(vec![series(vec![0.0, 1.0, f64::NAN, 2.0, f64::INFINITY, 1.0, 0.0])], false);
    assert_eq!(runs(&html).iter().map(Vec::len).collect::<Vec<_>>(), [2, 1, 2]);
}

#[test]
fn thinning_keeps_a_spike_and_a_gap() {
    let mut y = wiggle(1_000_000);
    y[250_001] = 30.0;
    y[600_000..700_000].fill(f64::NAN);
    for style in [Style::Line, Style::Dots] {
        let html = chart(vec![Series { style, ..series(y.clone()) }], false);
        assert!(html.len() < 75_000, "{} bytes", html.len());
        let runs = runs(&html);
        assert!(style == Style::Dots || runs.len() == 2);
        let high: Vec<_> = runs.iter().flatten().filter(|p| p[1] > 0.9).collect();
        assert!(high.len() == 1 && (high[0][0] - 0.25).abs() < 0.01, "{high:?}");
    }
}

#[test]
fn many_ragged_series_with_bands_stay_small() {
    let y: Vec<f64> = wiggle(50_000).iter().map(|&v| if v > 0.0 { v } else { f64::NAN }).collect();
    let band = Some([-1.0, 1.0].map(|offset| y.iter().map(|v| v + offset).collect()));
    let html = chart(vec![Series { band, ..series(y) }; 8], false);
    assert!((30_000..75_000).contains(&html.len()), "{} bytes", html.len());
}

#[test]
fn a_vague_start_is_cut_off_but_a_growing_forecast_is_not() {
    let line_height = |sd: fn(f64) -> f64| {
        let line = series((0..100).map(|i| f64::from(i) / 99.0).collect());
        let edge = |sign: f64| line.y.iter().map(|&y| y + sign * sd(y)).collect();
        let band = Some([edge(-1.0), edge(1.0)]);
        let run = runs(&chart(vec![Series { band, ..line }], false)).remove(0);
        run[99][1] - run[0][1]
    };
    assert!(line_height(|t| if t < 0.03 { 1e4 } else { 0.05 }) > 0.5);
    // The band spans -4 to 6, and the axis a tenth more.
    assert!((line_height(|t| 5.0 * t) - 1.0 / 11.0).abs() < 1e-3);
}

#[test]
fn awkward_and_mismatched_values_give_finite_markup() {
    for (a, b) in AWKWARD.iter().flat_map(|&a| AWKWARD.map(|b| (a, b))) {
        for (style, log_y) in [(Style::Line, false), (Style::Dots, true)] {
            let band = Some([vec![a], vec![b, a, b]]);
            let odd = Series { x: vec![a, b, a], y: vec![b, a], band, style, ..Series::default() };
            let html = chart(vec![odd, Series::default()], log_y);
            let html = between(&html, "<main>", "</main>")[0];
            assert!(!html.contains("NaN") && !html.contains("inf"), "{a} {b}");
        }
    }
}
