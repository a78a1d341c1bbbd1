//! What the model expects each sensor to read, and `predictions.csv`.

use std::collections::HashMap;
use std::io::Write;

use crate::infer::Z95;
use crate::input::{Record, Site, Study};
use crate::statespace::Moments;

/// A video's latent readings are kept for this many clips, to be shown.
pub(crate) const CLIPS_KEPT: usize = 16;

pub(crate) struct Predictions {
    pub sensors: Vec<SensorName>,
    pub runs: Vec<Predicted>,
    /// For each reading of all the runs, the neural generator's latents that give it.
    pub latents: Vec<Vec<f64>>,
    names: Option<Vec<String>>,
    /// The headers of the coordinates.
    axes: Vec<String>,
    /// The readings that were not used, by run, time and channel.
    pub rejected: HashMap<(usize, u64, usize), f64>,
}

/// One for each channel.
pub(crate) struct SensorName {
    pub table: String,
    pub column: String,
    pub site: Site,
    pub is_latent: bool,
}

pub(crate) struct Predicted {
    pub record: Record,
    /// For each reading, given all of them.
    pub means: Vec<f64>,
    /// With the sensor's own noise.
    pub sds: Vec<f64>,
}

impl Predictions {
    pub fn new(study: &Study) -> Self {
        let problem = study.problem();
        let sensors = study.evidence.channels.iter().map(|channel| {
            let observation = &problem.observations[channel.observation];
            let (table, column) = (observation.table.clone(), observation.column.clone());
            SensorName { table, column, site: channel.site(), is_latent: observation.decoded }
        });
        let sensors: Vec<SensorName> = sensors.collect();
        let placed = sensors.iter().any(|sensor| !sensor.is_latent && sensor.site != [None; 3]);
        let mut axes = Vec::from_iter(problem.axes.iter().map(|axis| axis.name.clone()));
        if !placed && axes.len() < 2 {
            axes = vec!["x".into()];
        }
        let rejected = study.evidence.rejected.iter();
        let rejected =
            rejected.map(|one| ((one.run, one.time.to_bits(), one.channel), one.value)).collect();
        Self {
            sensors,
            runs: vec![],
            latents: vec![],
            names: study.evidence.runs.clone(),
            axes,
            rejected,
        }
    }

    pub fn left_out(&self, record: &Record, stop: usize, channel: usize) -> Option<f64> {
        self.rejected.get(&(record.run, record.times[stop].to_bits(), channel)).copied()
    }

    pub fn has_sensors(&self) -> bool {
        self.sensors.iter().any(|sensor| !sensor.is_latent)
    }

    pub fn add(&mut self, record: Record, moments: Moments) {
        let Moments { reading_means: means, reading_variances: mut sds, reading_noises, .. } =
            moments;
        if self.has_sensors() || self.runs.len() < CLIPS_KEPT {
            sds.iter_mut()
                .zip(reading_noises)
                .for_each(|(signal, noise)| *signal = (*signal + noise).sqrt());
            self.runs.push(Predicted { record, means, sds });
        }
    }

    pub(super) fn write(&self, file: impl Write) -> std::io::Result<()> {
        let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(file);
        let rest = ["table", "column", "reading", "mean", "sd", "low", "high", "left_out"];
        let axes = self.axes.iter().map(String::as_str);
        let count = self.latents.first().map_or(0, Vec::len);
        let (more, mut latents) =
            (Vec::from_iter((1..=count).map(|i| format!("latent_{i}"))), self.latents.iter());
        writer.write_record(
            ["run", "t"].into_iter().chain(axes).chain(rest).chain(more.iter().map(String::as_str)),
        )?;
        let labels: Vec<_> =
            self.sensors.iter().map(|sensor| (text(&sensor.table), text(&sensor.column))).collect();
        for Predicted { record, means, sds } in &self.runs {
            let run = self.names.as_ref().map_or(String::new(), |names| text(&names[record.run]));
            for ((stop, channel, value), (mean, sd)) in record.readings().zip(means.iter().zip(sds))
            {
                latentfem_interrupt::poll();
                let (sensor, (table, column)) = (&self.sensors[channel], &labels[channel]);
                if !sensor.is_latent {
                    let reading = Some(value).filter(|value| !value.is_nan());
                    let left_out =
                        reading.is_none().then(|| self.left_out(record, stop, channel)).flatten();
                    let numbers = (reading, mean, sd, mean - Z95 * sd, mean + Z95 * sd, left_out);
                    writer.serialize((
                        &run,
                        record.times[stop],
                        &sensor.site[..self.axes.len()],
                        table,
                        column,
                        numbers,
                        Vec::from_iter(
                            latents.next().into_iter().flatten().map(|z| reading.and(Some(z))),
                        ),
                    ))?;
                }
            }
        }
        writer.flush()
    }
}

/// Keeps a spreadsheet from taking a name for a formula.
fn text(name: &str) -> String {
    let risky = name.starts_with(['=', '+', '-', '@', '\t', '\r']) && name.parse::<f64>().is_err();
    if risky { format!("'{name}") } else { name.into() }
}
