//! The video's charts and tables in the report.

use std::ops::Range;

use latentfem_report::{Block, Chart, Section, Series, Table, number};

use super::Trained;
use crate::input::Record;
use crate::output::{band, percent};

impl Trained {
    /// With no space, each latent value over time.
    pub(super) fn latent_paths(
        &self,
        record: &Record,
        means: &[f64],
        sds: &[f64],
        channels: Range<usize>,
    ) -> Vec<Block> {
        let path = |(value, channel): (usize, usize)| {
            let readings =
                record.readings().enumerate().filter(|(_, reading)| reading.1 == channel);
            let points: Vec<_> = readings
                .map(|(index, (stop, _, read))| {
                    [record.times[stop], read, means[index], sds[index]]
                })
                .collect();
            let [t, read, means, sds] =
                [0, 1, 2, 3].map(|part| Vec::from_iter(points.iter().map(|point| point[part])));
            let dots = Series::dots("encoded frames", t.clone(), read);
            let series = vec![dots, band("estimate and 95% band", t, means, &sds, 0)];
            Block::Chart(Chart::new(format!("Latent value {value}"), ["t", "value"], series))
        };
        channels
            .enumerate()
            .take(if self.coder.design.sites.len() == 1 { 4 } else { 0 })
            .map(path)
            .collect()
    }

    pub(super) fn held_out_section(&self) -> Section {
        let Some(check) = &self.held_out else { return Section::default() };
        let rows = [
            ("The forecast", check.forecast),
            ("The physics alone", check.physics_only),
            ("The last frame seen", check.persistence),
            ("The mean frame", check.mean_frame),
            ("Each frame's own reconstruction", check.reconstruction),
        ];
        let rows = rows.map(|(name, error)| vec![name.into(), number(error, 3)]).into();
        let text = format!(
            "In the fit, {} frames were kept from the networks and from the filter, and forecast. {} of their latent values lay inside the 95% band.",
            check.frames,
            percent(check.coverage)
        );
        let header = vec![
            "Held-out frames, guessed by".into(),
            "RMS error of the pixels, black to white being 1".into(),
        ];
        Section {
            heading: "Checks".into(),
            text,
            blocks: vec![Block::Table(Table { header, rows })],
        }
    }

    pub(super) fn training_section(&self) -> Section {
        // The first rounds are so far off that they would flatten the rest.
        let (history, first) = (&self.history, self.history.epochs.len() / 20);
        let line = |(colour, (label, values)): (usize, (&str, &Vec<f64>))| Series {
            label: label.into(),
            x: history.epochs[first..].to_vec(),
            y: values[first..].to_vec(),
            colour,
            ..Series::default()
        };
        let lines =
            [("training frames", &history.train), ("held-out frames", &history.test)].into_iter();
        let series = lines
            .filter(|line| line.1.iter().any(|value| value.is_finite()))
            .enumerate()
            .map(line)
            .collect();
        let chart = Chart::new("Evidence lower bound", ["epoch", "nats a frame"], series);
        Section {
            heading: "Training".into(),
            text: self.coder.design.describe(),
            blocks: vec![Block::Chart(chart)],
        }
    }
}
