//! How a result was made.

use latentfem_report::{Block, Section, Table, number};

use crate::Summary;
use crate::input::Study;

pub(super) fn section(study: &Study, summary: &Summary) -> Section {
    let mut rows = vec![[
        "Program".into(),
        format!("latentfem {} {}, seed {}", summary.version, summary.command, summary.seed),
    ]];
    if let Some(resolution) = summary.resolution {
        let problem = study.problem();
        rows.extend(
            (!problem.axes.is_empty()).then(|| ["Cells".into(), resolution.cells.to_string()]),
        );
        let element = serde_json::json!(summary.element);
        rows.extend(element.as_str().map(|element| ["Element".into(), element.into()]));
        rows.extend(problem.evolves().then(|| ["Longest step".into(), number(resolution.dt, 3)]));
    }
    rows.extend(summary.adapter.iter().map(|name| ["GPU".into(), name.clone()]));
    rows.extend(summary.origin.map(|origin| {
        [
            "Clock".into(),
            format!(
                "t counts seconds from {} (UTC, if the data give a zone)",
                latentfem_data::date(origin)
            ),
        ]
    }));
    rows.extend(summary.log_likelihood.map(|value| ["Log likelihood".into(), number(value, 7)]));
    rows.push(["Time".into(), format!("{} s", number(summary.timing["total"], 3))]);
    rows.extend(
        summary.data.iter().map(|(name, hash)| [format!("SHA-256 of {name}"), hash.clone()]),
    );
    let table = Table { header: vec![], rows: rows.into_iter().map(Into::into).collect() };
    let blocks = vec![Block::Table(table), Block::Code(summary.problem.to_string())];
    Section { heading: "How this was made".into(), text: String::new(), blocks }
}
