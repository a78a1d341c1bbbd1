//! The network that samples a posterior, beside the No-U-Turn sampler.

use latentfem_report::{Block, Chart, Table};

use super::add_section;
use crate::error::Result;
use crate::output::band;
use crate::{Options, Outcome, Problem, fit};

const NAMES: [&str; 2] = ["network", "NUTS"];

pub(super) fn compare(problem: &Problem, options: &Options) -> Result<Outcome> {
    let mut outcome = fit(problem, options)?;
    let exact = problem.clone().set("method.neural.optimiser=gauss-newton");
    let both = [&outcome, &fit(&exact, &Options { checkpoint: None, ..options.clone() })?];
    let x = outcome.fields.places.coordinates(0);
    let layer = |own: &Outcome, name| own.fields.layer(name)[0][..x.len()].to_vec();
    let about_exact = |(colour, own): (usize, &Outcome)| {
        let means = layer(own, "mean")
            .into_iter()
            .zip(layer(both[1], "mean"))
            .map(|(own, exact)| own - exact);
        band(NAMES[colour], x.clone(), means.collect(), &layer(own, "sd"), colour)
    };
    let series = both.into_iter().enumerate().map(about_exact).collect();
    let chart = Chart::new("95% bands, about the mean by NUTS", ["x", "difference"], series);
    let row = |name: &String| {
        let intervals = both.map(|own| own.summary.parameters.get(name)?.describe());
        [Some(name.clone())].into_iter().chain(intervals).collect::<Option<Vec<_>>>()
    };
    let header = ["Name", NAMES[0], NAMES[1]].map(Into::into).into();
    let table = Table { header, rows: outcome.summary.parameters.keys().filter_map(row).collect() };
    let text = "The network is quick and approximate. NUTS, which is the default, is exact but for its sampling error.";
    let blocks = vec![Block::Table(table), Block::Chart(chart)];
    add_section(&mut outcome, "Checked against NUTS", text, blocks);
    Ok(outcome)
}
