//! A filter linearises each step where the readings so far put the state. After a vague start that
//! is far from where later readings put it, and the smoother's narrow bands would miss the truth.
//! So the first stops are smoothed again about the last result, which is Gauss-Newton on their path.

use super::block::{Block, add};
use super::link::Link;
use super::narrow::relative_size;
use super::sweep::Sweep;
use super::{Cloud, Dynamics, Failure, Task};
use crate::{Error, Wanted};

const ROUNDS: usize = 8;
/// In standard deviations: a change that is worth following up, and one that ends the search.
const CHANGES: [f64; 2] = [0.3, 0.1];

/// A guide for the stops of `opening`. It is empty if none is needed, or none is found.
pub fn guide(dynamics: &mut dyn Dynamics, opening: &Task) -> Vec<Vec<f64>> {
    let Ok((mut last, variances)) = path(dynamics, opening, true) else { return vec![] };
    let (mut best, mut least) = (vec![], f64::INFINITY);
    for round in 0..ROUNDS {
        let Ok((next, _)) = path(dynamics, &Task { guide: &last, ..*opening }, false) else {
            break;
        };
        let change = |((own, last), variances): ((&Vec<f64>, &Vec<f64>), &Vec<f64>)| {
            let squares =
                |i: usize| [(own[i] - last[i]).powi(2), variances[i] + (1e-7 * own[i]).powi(2)];
            relative_size(opening.groups, squares)
        };
        let change = next.iter().zip(&last).skip(1).zip(&variances).map(change).fold(0.0, f64::max);
        if round > 0 && change < least {
            best.clone_from(&last);
        }
        if change < CHANGES[round.min(1)] {
            break;
        }
        (last, least) = (next, least.min(change));
    }
    best
}

type Rows = Vec<Vec<f64>>;

/// The smoothed state at the start and at each stop, and its variances at each stop.
fn path(dynamics: &mut dyn Dynamics, task: &Task, variances: bool) -> Result<(Rows, Rows), Error> {
    let (size, mut sweep) = (task.size(), Sweep::new(dynamics, task));
    let probes = &Vec::from_iter((0..size).map(|i| vec![(i, 1.0)]));
    let (mut states, mut spreads) = (vec![], vec![]);
    let start =
        sweep.smooth(&Wanted { probes, smoothed: true, variances }, |_, means, variances| {
            states.push(means[..size].to_vec());
            spreads.push(variances.to_vec());
        })?;
    let Cloud { mut mean, root, .. } = sweep.start()?;
    start.means.iter().for_each(|first| root.push(1.0, first, &mut mean));
    states.push(mean);
    states.reverse();
    spreads.reverse();
    Ok((states, spreads))
}

impl Sweep<'_> {
    /// Moves the cloud along the tangent at the guide.
    pub fn carry_guided(
        &mut self,
        stop: usize,
        cloud: &mut Cloud,
        link: Option<&mut Link>,
    ) -> Result<(), Failure> {
        let mut state = self.task.guide[stop].clone();
        let data = std::mem::replace(&mut cloud.mean, state.clone());
        let mut offset = Block { rows: state.len(), width: 1, data };
        add(&mut offset.data, -1.0, &state);
        for step in self.task.steps(stop) {
            self.dynamics.linearise(step, &mut state, &mut offset)?;
        }
        self.carry_root(stop, cloud, None, link)?;
        add(&mut cloud.mean, 1.0, &offset.data);
        Ok(())
    }
}
