//! `check`: what was understood of a problem, before any work.

use latentfem_lang::{Formula, Prior};
use latentfem_report::number;

use crate::Problem;
use crate::error::Result;
use crate::infer::{Coordinates, FIRST_CELLS};
use crate::input::{Needs, Study};
use crate::output::Grid;
use crate::resolution::{Resolution, check_memory};
use crate::simulate::mesh_dependence;
use crate::statespace::{Choice, StateSpace, scheme};
use crate::video::Design;

const MOST_LINES: usize = 24;

/// Reads a problem and its data, and describes the equations, unknowns, data and method.
pub fn check(problem: &Problem) -> Result<String> {
    let study = &Study::read(problem, Needs::Readings(None))?;
    let sections = [
        ("Equations", equations(study)),
        ("Unknowns", unknowns(study)),
        ("Data", data(study)),
        ("Method", if study.is_neural() { crate::neural::describe(study) } else { method(study) }?),
    ];
    let mut text = String::new();
    for (heading, mut lines) in sections.into_iter().filter(|(_, lines)| !lines.is_empty()) {
        if lines.len() > MOST_LINES {
            let rest = lines.split_off(MOST_LINES);
            lines.push(format!("and {} more", rest.len()));
        }
        text += &format!("{heading}\n  {}\n", lines.join("\n  "));
    }
    Ok(text)
}

fn equations(study: &Study) -> Vec<String> {
    let (problem, mut lines) = (study.problem(), vec![]);
    let show = |formula: &Formula| problem.show(&formula.expr);
    let law = |formula: &Formula| problem.show_equation(&formula.expr);
    for field in &problem.fields {
        for component in &problem.components[field.components.clone()] {
            lines.extend(component.equation.iter().map(law));
            for (start, suffix) in component.initial.iter().zip(["", "_t"]) {
                lines.extend(start.iter().map(|start| {
                    format!("  at the start: {}{suffix} = {}", component.name, show(start))
                }));
            }
        }
        for boundary in &field.boundaries {
            lines.extend(
                boundary
                    .conditions
                    .iter()
                    .map(|condition| format!("  at {}: {}", boundary.name, law(condition))),
            );
            lines.extend(
                boundary.conditions.is_empty().then(|| format!("  at {}: free", boundary.name)),
            );
        }
    }
    lines
}

fn unknowns(study: &Study) -> Vec<String> {
    let call = |name: &str, a: f64, b: f64| format!("{name}({}, {})", number(a, 6), number(b, 6));
    let line = |unknown: &latentfem_lang::Unknown| {
        let prior = match unknown.prior {
            Prior::Normal { mean, sd } => call("normal", mean, sd),
            Prior::Uniform { low, high } => call("uniform", low, high),
            Prior::LogUniform { low, high } => call("loguniform", low, high),
            Prior::Gamma { shape, rate } => call("gamma", shape, rate),
            Prior::Learn { start } => format!("learned from {}", number(start, 6)),
            Prior::NoiseLevel | Prior::NoiseLength => "worked out from the data".into(),
        };
        format!("{}: {prior}", unknown.name)
    };
    study.problem().unknowns.iter().map(line).collect()
}

fn data(study: &Study) -> Vec<String> {
    let (problem, evidence, mut lines) = (study.problem(), &study.evidence, vec![]);
    let mut counts = vec![[0usize; 2]; problem.observations.len()];
    for (_, channel, value) in evidence.records.iter().flat_map(|record| record.readings()) {
        counts[evidence.channels[channel].observation][usize::from(value.is_nan())] += 1;
    }
    for (observation, [present, missing]) in problem.observations.iter().zip(counts) {
        let model: Vec<String> =
            observation.values.iter().take(4).map(|value| problem.show(value)).collect();
        let (name, model) =
            (format!("{}.{}", observation.table, observation.column), model.join(", "));
        lines.push(match study.film.as_ref().filter(|_| observation.decoded).map(|film| &film.frames) {
            Some(frames) => {
                let ([height, width], colour) = (frames.source_size, if frames.channels == 1 { "grey" } else { "colour" });
                format!("{name} = decode({model}): {} {colour} frames of {width} x {height}, held at {} x {}", frames.len(), frames.width, frames.height)
            }
            None => format!("{name} = {model}: {present} readings, {missing} missing"),
        });
    }
    lines.extend(
        evidence.inputs.iter().map(|input| format!("{}: a known input", input.series.name)),
    );
    if let Some(longest) = evidence
        .records
        .iter()
        .max_by_key(|record| record.times.len())
        .filter(|r| r.times.len() > 1)
    {
        let (runs, times) = (evidence.records.len(), longest.times.len());
        lines.push(format!(
            "runs: {runs}; times: {times}, from t = {} to {}",
            number(longest.start, 6),
            number(longest.end(), 6)
        ));
    }
    let start = evidence.origin.map(latentfem_data::date);
    lines.extend(start.map(|start| format!("t counts seconds from {start}")));
    lines
}

fn method(study: &Study) -> Result<Vec<String>> {
    let (evidence, typical) = (&study.evidence, Coordinates::typical(study.problem()));
    let design = study.film.as_ref().map(|film| Design::new(study, film)).transpose()?;
    let cells = design.as_ref().map_or(FIRST_CELLS, |design| design.cells);
    let resolution = Resolution::first(study, &evidence.records, cells);
    let outputs = Grid::requested(study)?.outputs(study, resolution.cells);
    let frames = study.film.as_ref().map_or(0, |film| film.frames.bytes());
    let choice = Choice::of(study, resolution.cells);
    choice.check(study, resolution.cells)?;
    let memory = resolution.memory(study, &evidence.records, outputs, true);
    check_memory(memory)?;
    study.check_inputs(&evidence.records)?;
    study.system().check_inflow(&typical, evidence.records[0].start)?;
    StateSpace::new(study, &evidence.channels, &evidence.records, resolution)?;
    let (resolution, unstable) = resolution.stabilised(study, &evidence.records[0], &typical)?;

    let mut lines = vec![format!("engine: fem, with {}", choice.describe(study))];
    let refined = |stated: bool| if stated { "" } else { " at first, refined as needed" };
    if !study.problem().axes.is_empty() {
        lines.push(format!(
            "cells: {}{}",
            resolution.cells,
            refined(study.method().cells.is_some())
        ));
        let element = serde_json::json!(study.system().element);
        lines.push(format!("element: {}", element.as_str().unwrap_or_default()));
    }
    if let Some(mesh) = &evidence.mesh {
        let (outline, cells, vertices) = (mesh.outline(), mesh.cells.len(), mesh.points.len());
        lines.push(format!("mesh: {cells} cells on {vertices} vertices; `cells` cuts each edge"));
        for (what, names) in [("boundaries", outline.boundaries), ("regions", outline.regions)] {
            lines.extend((!names.is_empty()).then(|| format!("{what}: {}", names.join(", "))));
        }
    }
    if study.problem().discrete {
        lines.push(format!("steps: one for each {} of t", number(resolution.dt, 6)));
    } else if study.system().evolves() {
        let scheme = scheme(study, resolution);
        let step = study
            .method()
            .dt
            .map_or("those of the data".into(), |dt| format!("at most {}", number(dt.0, 4)));
        lines.push(format!("steps: {}, {step}{}", scheme, refined(study.method().dt.is_some())));
    }
    lines.push(format!("states: {}", study.system().size(resolution.cells)));
    lines.extend(design.map(|design| design.describe()));
    lines.push(format!("memory: about {:.0} MB", (memory + frames as f64) / 1e6 + 10.0));
    lines.extend(
        mesh_dependence(study)
            .into_iter()
            .chain(unstable)
            .map(|warning| format!("note: {}", warning.message)),
    );
    Ok(lines)
}
