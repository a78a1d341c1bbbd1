//! Renders pages and reads the results back out of the HTML.

mod charts;
mod pictures;
mod size;
mod text;

use latentfem_report::{Block, Page, Section};

fn render(block: Block) -> String {
    let section = Section { blocks: vec![block], ..Section::default() };
    Page { sections: vec![section], ..Page::default() }.render().unwrap()
}

/// Each piece of text that lies between `start` and the next `end`.
fn between<'a>(html: &'a str, start: &str, end: &str) -> Vec<&'a str> {
    html.split(start).skip(1).map(|rest| rest.split(end).next().unwrap()).collect()
}

const AWKWARD: [f64; 9] =
    [0.0, 1.0, -1.0, 5e-324, f64::MAX, f64::MIN, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
