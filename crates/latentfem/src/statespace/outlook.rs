//! Records that are carried on past their readings, perhaps under other laws.

use latentfem_fem::Space;
use latentfem_kalman::{Keep, Probe, Wanted};

use super::{Aim, Moments, StateSpace};
use crate::error::Result;
use crate::input::{Carried, Record, Study};
use crate::options::Random;
use crate::resolution::Resolution;

pub(crate) struct Outlook<'a> {
    study: &'a Study,
    resolution: Resolution,
    /// Up to where the laws change, or else throughout.
    past: StateSpace,
    /// For each record, if they change: its stops until then, and the rest of it.
    rests: Vec<(usize, Record)>,
}

impl<'a> Outlook<'a> {
    /// `records` are those that were `read`, with further times.
    pub fn new(
        study: &'a Study,
        read: &[Record],
        records: &[Record],
        resolution: Resolution,
    ) -> Result<Self> {
        let split = |(read, record): (&Record, &Record)| {
            let cut = record.times.partition_point(|&time| time <= read.end());
            // A boundary may jump, so the rest settles and is damped as a start is.
            let rest = Record { continues: false, ..record.stretch(cut..record.times.len()) };
            (record.stretch(0..cut), (cut, rest))
        };
        let (pasts, rests): (Vec<_>, Vec<_>) =
            read.iter().zip(records).filter(|_| study.ahead.is_some()).map(split).unzip();
        let past = modelled(study, if rests.is_empty() { records } else { &pasts }, resolution)?;
        Ok(Self { study, resolution, past, rests })
    }

    pub fn space(&self) -> &Space {
        self.past.space()
    }

    /// The rest of a record from `start`, with the values of the unknowns that its laws have.
    fn rest(
        &self,
        unknowns: &[f64],
        record: usize,
        start: Carried,
    ) -> Result<(StateSpace, Vec<f64>)> {
        let ahead = self.study.ahead.as_deref().expect("the laws change");
        let rest = Record { carried: [start].into(), ..self.rests[record].1.clone() };
        let (own, later) = (self.study.names().0, ahead.names().0);
        let values = later.iter().flat_map(|name| own.iter().position(|own| own == name));
        Ok((modelled(ahead, &[rest], self.resolution)?, values.map(|i| unknowns[i]).collect()))
    }

    pub fn estimate(&self, unknowns: &[f64], wanted: &Wanted) -> Result<Vec<Moments>> {
        let mut all = self.past.estimate(unknowns, wanted)?;
        for (record, own) in all.iter_mut().enumerate().take(self.rests.len()) {
            let (rest, values) = self.rest(unknowns, record, own.end.clone())?;
            own.extend(rest.estimate(&values, wanted)?.remove(0));
        }
        Ok(all)
    }

    /// As `estimate`, for the first record, with the probes' results handed to `keep`.
    pub fn stream(&self, unknowns: &[f64], wanted: &Wanted, keep: Keep) -> Result<Moments> {
        let mut own = self.past.stream(unknowns, wanted, keep)?;
        if let Some((cut, _)) = self.rests.first() {
            let (rest, values) = self.rest(unknowns, 0, own.end.clone())?;
            own.extend(rest.stream(&values, wanted, &mut |stop, means, variances| {
                keep(cut + stop, means, variances)
            })?);
        }
        Ok(own)
    }

    /// Joint draws for one record, each stop by probe.
    pub fn draw(
        &self,
        unknowns: &[f64],
        record: usize,
        probes: &[Probe],
        count: usize,
        random: &mut Random,
    ) -> Result<Vec<Vec<f64>>> {
        if self.rests.is_empty() {
            return self.past.draw(unknowns, record, probes, count, random);
        }
        // Each goes on from its own last state.
        let size = self.space().size;
        let all = Vec::from_iter(probes.iter().cloned().chain((0..size).map(|i| vec![(i, 1.0)])));
        let draws = self.past.draw(unknowns, record, &all, count, random)?;
        let go_on = |past: Vec<f64>| {
            let start = Carried { mean: past[past.len() - size..].into(), ..Carried::default() };
            let (rest, values) = self.rest(unknowns, record, start)?;
            let rows = past.chunks(all.len()).flat_map(|row| &row[..probes.len()]).copied();
            Ok(rows.chain(rest.draw(&values, 0, probes, 1, random)?.remove(0)).collect())
        };
        draws.into_iter().map(go_on).collect()
    }
}

fn modelled(study: &Study, records: &[Record], resolution: Resolution) -> Result<StateSpace> {
    study.check_inputs(records)?;
    StateSpace::serving(Aim::Results, study, &study.evidence.channels, records, resolution)
}

impl Moments {
    /// With those of later stops that have no readings.
    fn extend(&mut self, later: Self) {
        self.means.extend(later.means);
        self.variances.extend(later.variances);
        self.reading_means.extend(later.reading_means);
        self.reading_variances.extend(later.reading_variances);
        self.reading_noises.extend(later.reading_noises);
        self.lost = self.lost.max(later.lost);
    }
}
