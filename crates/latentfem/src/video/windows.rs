//! The stretches of film that training takes a few at a time.

use std::sync::Arc;

use super::readings::Reel;
use crate::input::{Film, Record, Study};

/// Of many clips the last tenth is held out, and of a few the last tenth of each.
const HELD_OUT: usize = 10;
/// The most frames in a window.
const LONGEST: usize = 100;
/// Marks a latent value that is not read.
pub(super) const UNREAD: u32 = u32::MAX;

pub(super) struct Window {
    /// Those that are not missing.
    pub frames: Vec<usize>,
    /// For each latent value of those frames, its place among the window's readings.
    pub slots: Arc<[u32]>,
    /// Whether the next window carries on from this one.
    pub leads_on: bool,
    pub held_out: bool,
}

/// The first of a record's stops that is kept from training.
pub(super) fn first_held_out(study: &Study, record: &Record) -> usize {
    let (runs, stops) = (study.evidence.records.len(), record.times.len());
    match study.method().checks {
        Some(false) => stops,
        _ if runs < HELD_OUT => stops - stops / HELD_OUT,
        _ if record.run < runs - runs / HELD_OUT => stops,
        _ => 0,
    }
}

/// Cuts each record into even windows, with a record for each.
pub(super) fn cut(study: &Study, film: &Film, reel: &Reel) -> (Vec<Window>, Vec<Record>) {
    let (mut windows, mut records) = (Vec::<Window>::new(), vec![]);
    for record in &study.evidence.records {
        let split = first_held_out(study, record);
        for (part, held_out) in [(0..split, false), (split..record.times.len(), true)] {
            let count = reel
                .frames(record.run, part.clone())
                .len()
                .div_ceil(LONGEST)
                .max(usize::from(!part.is_empty()));
            let edge = |index: usize| part.start + part.len() * index / count;
            for stops in (0..count)
                .map(|index| edge(index)..edge(index + 1))
                .filter(|stops| !stops.is_empty())
            {
                let stretch = record.stretch(stops.clone());
                let (mut slots, mut read) = (vec![], 0);
                for (&channel, value) in stretch.channels.iter().zip(&stretch.values) {
                    slots.extend(reel.is_latent(channel).then_some(if value.is_nan() {
                        UNREAD
                    } else {
                        read
                    }));
                    read += u32::from(!value.is_nan());
                }
                let shots = reel
                    .frames(record.run, stops.clone())
                    .into_iter()
                    .zip(slots.chunks(reel.channels.len()));
                let (frames, slots): (Vec<_>, Vec<_>) =
                    shots.filter(|shot| !film.frames.is_missing(shot.0)).unzip();
                // Most windows are alike, and there may be thousands.
                let slots = Arc::from(slots.concat());
                let alike =
                    windows.last().map(|last| last.slots.clone()).filter(|last| *last == slots);
                windows.push(Window {
                    frames,
                    slots: alike.unwrap_or(slots),
                    leads_on: stops.end < record.times.len(),
                    held_out,
                });
                records.push(stretch.present().compact());
            }
        }
    }
    (windows, records)
}
