//! Merges the observed columns of all tables, and the video's frames, into a record for each run.

use std::collections::HashMap;

use latentfem_lang::{Observation, Problem};

use super::evidence::key;
use super::record::{NO_CHANNEL, Reading, record};
use super::sheet::Sheet;
use super::tables::{NO_RUN, Tables};
use super::{Channel, Evidence, Film, Site};
use crate::error::{Fault, Result};

pub(super) fn gather(problem: &Problem, tables: Tables, film: Option<&Film>) -> Result<Evidence> {
    let mut readings: Vec<Vec<Reading>> = vec![vec![]; tables.run_count()];
    let mut channels = tables.earlier.map_or(vec![], |earlier| earlier.channels.clone());
    let timed = problem.is_timed();
    for (index, observation) in problem.observations.iter().enumerate() {
        if let Some(film) = film.filter(|_| observation.decoded) {
            for (run, readings) in readings.iter_mut().enumerate() {
                readings.extend(film.times[run].iter().map(|&time| (time, NO_CHANNEL, f64::NAN)));
            }
            continue;
        }
        if let Some(film) = film.filter(|film| film.observation == index) {
            add_pixels(film, problem, &mut Register::new(index, &mut channels), &mut readings);
            continue;
        }
        // A table that follows a run may state inputs alone.
        let sheet = tables.sheets.get(&observation.table);
        let Some(sheet) = sheet.filter(|sheet| tables.earlier.is_none() || sheet.has_readings())
        else {
            continue;
        };
        // In a long table a sensor with no new rows leaves no trace.
        if tables.earlier.is_some() && sheet.spec.long.is_some() && !sheet.has(&observation.column)
        {
            continue;
        }
        if timed && sheet.times.is_none() {
            return Err(sheet.no_time().at(&sheet.place.child("file")));
        }
        if sheet.runs.is_none() && readings.len() > 1 {
            return Err(Fault::NoRunColumn(readings.len()).at(&sheet.place.child("file")));
        }
        add_column(
            sheet,
            observation,
            problem,
            &mut Register::new(index, &mut channels),
            &mut readings,
        )?;
    }
    if problem.observations.is_empty() {
        // The inputs alone then give the times.
        let times = tables.sheets.values().flat_map(|sheet| &sheet.times).flatten();
        let times: Vec<Reading> = times.map(|&time| (time, NO_CHANNEL, f64::NAN)).collect();
        readings
            .iter_mut()
            .for_each(|readings| readings.extend(times.iter().filter(|r| r.0.is_finite())));
    }
    let files = tables.locations();
    let Tables { runs, origin, inputs, counts, .. } = tables;
    let span = problem.span.filter(|_| timed);
    let records =
        readings.into_iter().enumerate().map(|(run, readings)| record(run, readings, span));
    Ok(Evidence {
        runs,
        origin,
        inputs,
        files,
        counts,
        channels,
        records: records.collect(),
        ..Evidence::default()
    })
}

/// The channels of one observation, by their places.
struct Register<'a> {
    observation: usize,
    channels: &'a mut Vec<Channel>,
    known: HashMap<[Option<u64>; 3], u32>,
}

impl<'a> Register<'a> {
    fn new(observation: usize, channels: &'a mut Vec<Channel>) -> Self {
        let own =
            channels.iter().zip(0..).filter(|(channel, _)| channel.observation == observation);
        let known = own.map(|(channel, i)| (key(channel.site()), i)).collect();
        Self { observation, channels, known }
    }

    fn channel(&mut self, site: Site) -> u32 {
        *self.known.entry(key(site)).or_insert_with(|| {
            let [x, y, z] = site;
            self.channels.push(Channel { observation: self.observation, value: 0, x, y, z });
            self.channels.len() as u32 - 1
        })
    }
}

/// Each pixel that is seen is a reading at its centre.
fn add_pixels(
    film: &Film,
    problem: &Problem,
    register: &mut Register,
    readings: &mut [Vec<Reading>],
) {
    let sites = film.sites(&problem.axes, film.framing().size);
    let sites =
        Vec::from_iter(sites.into_iter().map(|site| film.is_on_the_mesh(site).then_some(site)));
    for ((clip, times), readings) in film.frames.clips.iter().zip(&film.times).zip(readings) {
        for (frame, &time) in clip.frames.clone().zip(times) {
            let seen = sites.iter().zip(film.values(frame)).filter(|pixel| !pixel.1.is_nan());
            readings.extend(
                seen.filter_map(|(&site, value)| Some((time, register.channel(site?), value))),
            );
            readings.push((time, NO_CHANNEL, f64::NAN));
        }
    }
}

fn add_column(
    sheet: &Sheet,
    observation: &Observation,
    problem: &Problem,
    register: &mut Register,
    readings: &mut [Vec<Reading>],
) -> Result<()> {
    let column =
        sheet.readings(&observation.column).map_err(|fault| fault.at(&observation.place))?;
    let mut latest = None;
    for (row, value) in column {
        let time = sheet.times.as_ref().map_or(0.0, |times| times[row]);
        let site = sheet.site(row);
        let run = sheet.runs.as_ref().map_or(0, |runs| runs[row]);
        let blank = match site.iter().position(|at| at.is_some_and(|at| !at.is_finite())) {
            _ if !time.is_finite() => Some("time"),
            _ if run == NO_RUN => Some("run"),
            axis => axis.map(|axis| &problem.axes[axis].name[..]),
        };
        match blank {
            Some(_) if value.is_nan() => {}
            Some(coordinate) => {
                let (file, line, coordinate) =
                    (sheet.path.clone(), sheet.line(row), coordinate.into());
                return Err(Fault::Blank { file, line, coordinate }.at(&observation.place));
            }
            None => {
                // Most columns stay at one place, which spares a look-up for each row.
                let known = latest.filter(|&(own, _)| own == key(site));
                let (_, channel) =
                    *latest.insert(known.unwrap_or_else(|| (key(site), register.channel(site))));
                readings[run as usize].push((time, channel, value));
            }
        }
    }
    Ok(())
}
