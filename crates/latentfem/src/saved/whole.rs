//! Whether the parts of a run fit each other, which all that indexes into them takes for granted.
//! It is asked of the runs that have no seal to vouch for them.

use super::SavedRun;
use crate::input::{Carried, Evidence, Input, Record};

pub(super) const UNFIT: &str = "its parts do not fit together";

impl SavedRun {
    pub(super) fn is_whole(&self) -> bool {
        let (posterior, count) = (&self.posterior, self.unknowns.len());
        let scenarios = posterior.scenarios.iter().map(|scenario| &scenario.1);
        let mut values = scenarios.chain(&posterior.sample).chain([&posterior.estimate]);
        let sides = self.trained.iter().flat_map(|trained| trained.framing().size);
        values.all(|values| values.len() == count)
            && posterior.intervals.len() == count
            && sides.into_iter().all(|side| (1..1 << 24).contains(&side))
            && self.ending.carried().all(is_state)
            && self.fits(&self.ending.recent)
    }

    pub(super) fn fits(&self, evidence: &Evidence) -> bool {
        let Evidence { runs, inputs, channels, records, rejected, mesh, .. } = evidence;
        let is_record = |record: &Record| {
            runs.as_ref().is_none_or(|names| record.run < names.len())
                && record.times.is_sorted()
                && record.ends.is_sorted()
                && record.ends.len() == record.times.len()
                && record.ends.last().is_none_or(|&end| end == record.values.len())
                && record.channels.len() == record.values.len()
                && record.channels.iter().all(|&own| (own as usize) < channels.len())
                && record.carried.iter().all(is_state)
        };
        records.iter().all(is_record)
            && inputs.iter().all(is_input)
            && channels.iter().all(|channel| channel.observation < self.sensors.len())
            && rejected.iter().all(|own| own.run < records.len() && own.channel < channels.len())
            && mesh.as_ref().is_none_or(|mesh| mesh.is_whole())
    }
}

fn is_input(Input { series, axis, .. }: &Input) -> bool {
    *axis < 3 && series.runs() > 0 && (0..series.runs()).all(|run| !series.knots(run).is_empty())
}

fn is_state(Carried { mean, covariance, root, .. }: &Carried) -> bool {
    covariance.iter().all(|&(row, column, _)| row.max(column) < mean.len())
        && root.as_ref().is_none_or(|root| root.len().is_multiple_of(mean.len()))
}
