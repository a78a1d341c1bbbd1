//! What the model expects each sensor to read.

use std::collections::HashMap;

use crate::input::{Record, Site, Study};
use crate::statespace::Moments;

/// A video's latent readings are kept for this many clips, to be shown.
pub(crate) const CLIPS_KEPT: usize = 16;

pub(crate) struct Predictions {
    pub sensors: Vec<SensorName>,
    pub runs: Vec<Predicted>,
    /// For each reading of all the runs, the neural generator's latents that give it.
    pub latents: Vec<Vec<f64>>,
    pub(super) names: Option<Vec<String>>,
    /// The headers of the coordinates.
    pub(super) axes: Vec<String>,
    /// The timestamp that is t = 0.
    pub(super) origin: Option<f64>,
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
            origin: study.evidence.origin,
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
}
