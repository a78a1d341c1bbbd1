//! The discretisation study: one simulation beside others that each change one choice.

use latentfem_report::{Block, Chart, DARK_GREY, Series, Style, number};

use super::add_section;
use crate::error::Result;
use crate::{Options, Outcome, Problem, simulate};

const VARIATIONS: [(&str, &[&str]); 5] = [
    ("As stated", &[]),
    ("Fixed ends", &["domain.periodic=[]", "fields.u.boundary.all=u = 0"]),
    ("Explicit Euler", &["method.scheme=explicit-euler", "domain.t=[0, 0.28]"]),
    ("8 cells", &["method.cells=8"]),
    ("Steps of 0.08", &["method.dt=0.08"]),
];

pub(super) fn compare(problem: &Problem, options: &Options) -> Result<Outcome> {
    let mut outcome = simulate(problem, options)?;
    let mut blocks = vec![];
    for (title, settings) in VARIATIONS {
        let fields =
            simulate(&settings.iter().copied().fold(problem.clone(), Problem::set), options)?
                .fields;
        let (times, means) = (&fields.times[0], &fields.layer("mean")[0]);
        let profile = |(colour, row): (usize, usize)| Series {
            label: format!("t = {}", number(times[row], 2)),
            x: fields.places.coordinates(0),
            y: means[row * fields.width..][..fields.places.points.len()].to_vec(),
            band: None,
            style: if row == 0 { Style::Dashed } else { Style::Line },
            colour: colour.checked_sub(1).unwrap_or(DARK_GREY),
        };
        let series =
            (0..4).map(|third| third * (times.len() - 1) / 3).enumerate().map(profile).collect();
        blocks.push(Block::Chart(Chart::new(title, ["x", "u"], series)));
    }
    let text = "The exact solution keeps its shape and its height.";
    add_section(&mut outcome, "One choice changed at a time", text, blocks);
    Ok(outcome)
}
