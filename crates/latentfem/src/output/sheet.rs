//! `predictions.csv`: a row for each reading.

use std::io::{self, Write};
use std::ops::Range;

use rayon::prelude::*;

use super::{Predicted, Predictions};
use crate::infer::Z95;

/// The readings that one thread formats at a time, and how many such pieces are held at once.
const PIECE: usize = 2048;
const WAVE: usize = 32;

struct Sheet<'a> {
    predictions: &'a Predictions,
    /// For each channel, the cells that say where and what it is.
    labels: Vec<Vec<u8>>,
}

/// Some of a run's readings, after so many of the earlier runs.
type Piece<'a> = (&'a Predicted, Range<usize>, usize);

pub(super) fn write(predictions: &Predictions, mut file: impl Write) -> io::Result<()> {
    let Predictions { sensors, runs, latents, axes, origin, .. } = predictions;
    let rest = ["table", "column", "reading", "mean", "sd", "low", "high", "left_out"];
    let names = ["run", "t"].into_iter().chain(axes.iter().map(String::as_str)).chain(rest);
    let mut header = Vec::from_iter(names.chain(origin.map(|_| "time")).map(String::from));
    header.extend((1..=latents.first().map_or(0, Vec::len)).map(|i| format!("latent_{i}")));
    writeln!(file, "{}", header.join(","))?;

    let labels = sensors.iter().map(|sensor| {
        let mut cells = vec![];
        sensor.site[..axes.len()].iter().for_each(|&at| number(&mut cells, at));
        text(&mut cells, &sensor.table);
        text(&mut cells, &sensor.column);
        cells
    });
    let (sheet, mut earlier) = (Sheet { predictions, labels: labels.collect() }, 0);
    let pieces = Vec::from_iter(runs.iter().flat_map(|run| {
        let (count, before) = (run.means.len(), earlier);
        earlier += count;
        (0..count).step_by(PIECE).map(move |first| (run, first..count.min(first + PIECE), before))
    }));
    for wave in pieces.chunks(WAVE) {
        latentfem_interrupt::poll();
        let texts: Vec<_> = wave.par_iter().map(|piece| sheet.rows(piece)).collect();
        texts.iter().try_for_each(|text| file.write_all(text))?;
    }
    Ok(())
}

impl Sheet<'_> {
    fn rows(&self, (run, readings, earlier): &Piece) -> Vec<u8> {
        let (all, record) = (self.predictions, &run.record);
        let (mut rows, mut opening) = (Vec::with_capacity(128 * readings.len()), vec![]);
        match &all.names {
            Some(names) => text(&mut opening, &names[record.run]),
            None => opening.push(b','),
        }
        let name = opening.len();
        let [first, last] = [readings.start, readings.end - 1]
            .map(|reading| record.ends.partition_point(|&end| end <= reading));
        for stop in first..=last {
            let (time, at) = (record.times[stop], record.at(stop));
            opening.truncate(name);
            number(&mut opening, Some(time));
            let date = all.origin.map(|origin| latentfem_data::date(origin + time) + ",");
            for index in at.start.max(readings.start)..at.end.min(readings.end) {
                let channel = record.channels[index] as usize;
                if all.sensors[channel].is_latent {
                    continue;
                }
                let (mean, sd) = (run.means[index], run.sds[index]);
                let reading = Some(record.values[index]).filter(|value| !value.is_nan());
                rows.extend_from_slice(&opening);
                rows.extend_from_slice(&self.labels[channel]);
                number(&mut rows, reading);
                for value in [mean, sd, mean - Z95 * sd, mean + Z95 * sd] {
                    number(&mut rows, Some(value));
                }
                let left_out = reading.is_none().then(|| all.left_out(record, stop, channel));
                number(&mut rows, left_out.flatten());
                rows.extend_from_slice(date.as_deref().unwrap_or_default().as_bytes());
                let latents = all.latents.get(earlier + index).into_iter().flatten();
                latents.for_each(|&z| number(&mut rows, reading.and(Some(z))));
                end(&mut rows, b'\n');
            }
        }
        rows
    }
}

/// Adds a cell and its comma, with the fewest digits that give the number back.
fn number(row: &mut Vec<u8>, value: Option<f64>) {
    if let Some(value) = value {
        row.extend_from_slice(zmij::Buffer::new().format(value).as_bytes());
    }
    row.push(b',');
}

/// Likewise, with an apostrophe where a spreadsheet would take the name for a formula.
fn text(row: &mut Vec<u8>, name: &str) {
    let risky = name.starts_with(['=', '+', '-', '@', '\t', '\r']) && name.parse::<f64>().is_err();
    let mut writer = csv::WriterBuilder::new().buffer_capacity(64).from_writer(&mut *row);
    writer
        .write_record([if risky { format!("'{name}") } else { name.into() }])
        .expect("memory takes any text");
    drop(writer);
    end(row, b',');
}

fn end(row: &mut Vec<u8>, mark: u8) {
    row.pop();
    row.push(mark);
}
