//! Names the unknowns, and the combinations of them, that the data do not decide.

use latentfem_lang::{Prior, Problem, Unknown, normal_quantile};
use latentfem_report::number;

use super::objective::{Axes, covariance};
use super::roles::{constants, physical};
use super::{Posterior, Transform, Trial};
use crate::Warning;
use crate::guard::is_added;
use crate::linalg::{eigen, variance};

/// Unknowns are inseparable if a combination of them has only this share of their own variance.
const SHARP: f64 = 0.01;
/// An unknown is left open if it keeps this share of its prior's variance.
const OPEN: f64 = 0.1;

fn at_bound(name: &str, value: f64) -> Warning {
    let message = format!(
        "{name} presses against the end of its prior, at {}; widen the prior, or look for a fault in the model",
        number(value, 3)
    );
    Warning::new("at-bound", message)
}

fn cannot_separate(names: &[&str], known: &str) -> Warning {
    let (last, others) = names.split_last().expect("a group has members");
    let message = format!(
        "the data cannot separate {} and {last}: they decide only {known}; fix one of them, or measure something that tells them apart",
        others.join(", ")
    );
    Warning::new("inseparable", message)
}

impl Posterior {
    /// Where there are only draws to tell: the groups of the unknowns that are `named`, of which
    /// only a combination is known. Ranks show that whatever the shape of each one's distribution.
    pub fn tied(&self, problem: &Problem, named: impl Fn(&Unknown) -> bool) -> Vec<Warning> {
        let (unknowns, count) = (&problem.unknowns, self.sample.len());
        let (mut scores, mut open) = (vec![vec![0.0; unknowns.len()]; count], vec![]);
        for (index, unknown) in unknowns.iter().enumerate().filter(|own| named(own.1)) {
            let transform = Transform::new(unknown.prior, 1.0, 1.0);
            let drawn = self.sample.iter().map(|draw| transform.coordinate(draw[index]));
            if variance(drawn) > OPEN / 10.0 * transform.prior_variance() {
                open.push(index);
                let mut order = Vec::from_iter(0..count);
                order.sort_by(|&a, &b| self.sample[a][index].total_cmp(&self.sample[b][index]));
                for (rank, draw) in order.into_iter().enumerate() {
                    scores[draw][index] = normal_quantile((rank as f64 + 0.5) / count as f64);
                }
            }
        }
        let warning = |group: Vec<usize>| {
            let names = Vec::from_iter(group.iter().map(|&index| &unknowns[index].name[..]));
            cannot_separate(&names, "a combination of them")
        };
        inseparable(&scores, &open).into_iter().map(warning).collect()
    }

    /// Where there is no [`Trial`] to tell: the estimates in the last hundredth of a bounded prior,
    /// and nearer to its end than their intervals are wide.
    pub fn at_bounds(&self, problem: &Problem) -> Vec<Warning> {
        let pressed = |(index, unknown): (usize, &Unknown)| {
            let (ends, scale): (_, fn(f64) -> f64) = match unknown.prior {
                Prior::Uniform { low, high } => ([low, high], |value| value),
                Prior::LogUniform { low, high } => ([low, high], f64::ln),
                _ => return None,
            };
            let (value, [low, high]) = (self.estimate[index], ends.map(scale));
            let [from, to] = self.intervals[index]?.map(scale);
            let room = (scale(value) - low).min(high - scale(value));
            (room < (0.01 * (high - low)).min(to - from)).then(|| at_bound(&unknown.name, value))
        };
        problem.unknowns.iter().enumerate().filter_map(pressed).collect()
    }
}

impl Trial {
    pub(super) fn undecided(
        &self,
        axes: &Axes,
        wide: &Axes,
        posterior: &Posterior,
    ) -> Vec<Warning> {
        let free = &self.coordinates.free;
        let mut named = physical(&self.study, &self.coordinates);
        named.retain(|&i| !is_added(self.name(i)) && !self.name(i).contains(".mode["));
        let share = |axes, i: usize| match free[i].1 {
            Transform::Linear { prior: false, centre, scale } => {
                covariance(axes, i, i) / (self.peak.point[i] + centre / scale).powi(2).max(1.0)
            }
            transform => covariance(axes, i, i) / transform.prior_variance(),
        };
        let open: Vec<usize> =
            named.iter().copied().filter(|&i| share(axes, i) > OPEN / 10.0).collect();
        let constants = constants(&self.study, &self.coordinates);
        let mut groups = inseparable(axes, &open);
        // Offsets are bound to trade against an added drift.
        groups.retain(|group| {
            self.study.evidence.additions.is_empty() || group.iter().any(|i| constants.contains(i))
        });
        let mut warnings: Vec<Warning> =
            groups.iter().map(|group| self.combination(group, axes)).collect();
        for &i in named.iter().filter(|i| !groups.iter().flatten().any(|member| member == *i)) {
            let ((index, transform), name) = (free[i], self.name(i));
            let value = posterior.estimate[index];
            let pressed = matches!(transform, Transform::Logistic { .. })
                && transform.coordinate(value).abs() > self.peak.point[i].abs().max(3.0) + 1.0;
            if pressed {
                warnings.push(at_bound(name, value));
            } else if constants.contains(&i) && share(wide, i) > 3.0 * OPEN {
                let message =
                    format!("the data say little about {name}: its interval is mostly its prior's");
                warnings.push(Warning::new("undecided", message));
            }
        }
        warnings
    }

    /// For two positive unknowns that trade off as powers, it says which product is known.
    fn combination(&self, group: &[usize], axes: &Axes) -> Warning {
        let names: Vec<&str> = group.iter().map(|&i| self.name(i)).collect();
        let mut known = "a combination of them".to_owned();
        if let &[a, b] = group {
            let [(u, du), (v, dv)] =
                [a, b].map(|i| self.coordinates.free[i].1.value(self.peak.point[i]));
            let slope = -covariance(axes, a, b) / covariance(axes, b, b) * du / dv;
            let near = |found: f64, whole: f64| (found - whole).abs() < 0.03;
            let forms = [(slope * v / u, ["*", "/"]), (slope, [" + ", " - "])];
            for (found, [plus, minus]) in forms.into_iter().rev() {
                if near(found.abs(), 1.0) {
                    known = names.join(if found > 0.0 { plus } else { minus });
                }
            }
        }
        cannot_separate(&names, &known)
    }
}

/// The groups of these coordinates that some sharply known combination ties together.
fn inseparable(axes: &Axes, open: &[usize]) -> Vec<Vec<usize>> {
    let sds: Vec<f64> = open.iter().map(|&i| covariance(axes, i, i).sqrt()).collect();
    let correlation = |a: usize, b: usize| covariance(axes, open[a], open[b]) / (sds[a] * sds[b]);
    let mut sharp = eigen(open.len(), correlation).unwrap_or_default();
    sharp.retain(|(variance, _)| *variance < SHARP);
    let tied = |a: usize, b: usize| {
        sharp.iter().map(|(_, direction)| direction[a] * direction[b]).sum::<f64>().abs() > 0.05
    };
    let mut groups: Vec<Vec<usize>> = vec![];
    for a in 0..open.len() {
        let joined: Vec<_> =
            groups.extract_if(.., |group| group.iter().any(|&b| tied(a, b))).collect();
        groups.push([joined.concat(), vec![a]].concat());
    }
    groups.retain(|group| group.len() > 1);
    groups.iter().map(|group| group.iter().map(|&a| open[a]).collect()).collect()
}
