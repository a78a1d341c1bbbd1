//! Finds a sensor that contradicts the others.

use crate::checks::{Miss, held_out};
use crate::error::Result;
use crate::infer::Trial;
use crate::input::{Evidence, Record};
use crate::linalg::quantile;

const FEWEST_SENSORS: usize = 4;
const MOST_SENSORS: usize = 32;

impl Trial {
    /// How each sensor is missed when `records` lack it, and the one that is `ignored`.
    fn misses(&self, records: &[Record], ignored: Option<usize>) -> Result<Vec<(usize, Miss)>> {
        let (mut misses, values) = (vec![], self.values());
        for sensor in 0..self.study.evidence.channels.len() {
            let hidden = |_: &Record, _, channel| channel == sensor || Some(channel) == ignored;
            let mut traces = held_out(&self.study, records, self.resolution, &values, hidden)?;
            misses.extend(traces.swap_remove(sensor).miss().map(|miss| (sensor, miss)));
        }
        Ok(misses)
    }

    /// A sensor is discordant if a fit without it misses it by far more than it misses the others,
    /// than it expects to, and than a small flaw in the model would explain.
    pub(super) fn discordant(&self) -> Result<Option<usize>> {
        let evidence = &self.study.evidence;
        let sound = evidence.additions.is_empty() && self.whiteness()?.is_adequate();
        if sound
            || !self.may_explore()
            || !(FEWEST_SENSORS..=MOST_SENSORS).contains(&evidence.channels.len())
        {
            return Ok(None);
        }
        let contrast = |misses: &[(usize, Miss)], sensor: usize| {
            let subject = |channel: usize| {
                let observation = evidence.channels[channel].observation;
                let read =
                    super::additions::subject(&self.study.problem().observations[observation]);
                read.map(|read| (read.component, read.time, read.space))
            };
            let peers = misses
                .iter()
                .filter(|(other, _)| *other != sensor && subject(*other) == subject(sensor));
            let peers: Vec<f64> = peers.map(|(_, miss)| miss.error).collect();
            let own = misses
                .iter()
                .find(|miss| miss.0 == sensor)
                .filter(|_| peers.len() + 1 >= FEWEST_SENSORS);
            own.map_or(0.0, |(_, miss)| miss.systematic / quantile(peers, 0.5))
        };
        let Ok(misses) = self.misses(&evidence.records, None) else { return Ok(None) };
        let worst = misses.iter().map(|&(sensor, _)| (sensor, contrast(&misses, sensor)));
        let Some((sensor, _)) =
            worst.filter(|pair| pair.1 > 1.5).max_by(|a, b| a.1.total_cmp(&b.1))
        else {
            return Ok(None);
        };
        let is_missed = |misses: &[(usize, Miss)], share: f64| {
            let mut own = misses.iter().filter(|pair| pair.0 == sensor).map(|pair| &pair.1);
            own.any(|miss| miss.systematic > share * miss.expected_variation)
        };
        if !is_missed(&misses, 0.3) {
            return Ok(None);
        }
        let without = |record: &Record| record.hiding(|_, channel| channel == sensor).present();
        let records = evidence.records.iter().map(without).collect();
        let mut others = self.on(Evidence { records, ..evidence.clone() }, self.resolution)?;
        others.climb()?;
        let Ok(misses) = others.misses(&evidence.records, Some(sensor)) else { return Ok(None) };
        // Far from the others, a sound sensor is missed too, but within a wide band.
        let is_surprise = misses
            .iter()
            .any(|(own, miss)| *own == sensor && miss.systematic > miss.expected_error);
        Ok((contrast(&misses, sensor) > 5.0 && is_missed(&misses, 0.5) && is_surprise)
            .then_some(sensor))
    }
}
