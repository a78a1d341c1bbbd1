//! The sizes of the fields and of the residuals, so that training is the same in any units.

use crate::Random;
use crate::descent::squares;
use crate::error::{Fault, Result};
use crate::net::{Frame, Level, Net};
use crate::points::{Points, Region};
use crate::readings::Group;
use crate::statement::Statement;
use crate::term::{Term, output};

const POINTS: usize = 256;

pub(crate) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len().max(1) as f64
}

pub(crate) fn root_mean_square(values: &[f64]) -> f64 {
    (squares(values) / values.len().max(1) as f64).sqrt()
}

pub(crate) fn sd(values: &[f64]) -> f64 {
    let centre = mean(values);
    root_mean_square(&Vec::from_iter(values.iter().map(|value| value - centre)))
}

impl Level {
    /// `None` if the values are all the same.
    pub(crate) fn of(values: &[f64]) -> Option<Self> {
        let (centre, scale) = (mean(values), sd(values));
        (scale > 1e-10 * centre.abs() && scale.is_finite())
            .then_some(Self { centre, scale: 1.5 * scale })
    }
}

impl Net {
    /// A network whose fields are their centres everywhere.
    fn level(frame: &Frame, unknowns: &[f64], random: &mut Random) -> Self {
        let mut net = Self::new(frame.clone(), &[1], unknowns, random);
        net.parameters[..net.mlp.size()].fill(0.0);
        net
    }

    /// The levels that its fields have come to, if some are far from those that it has. No scale
    /// falls below the share `least` of what it was.
    pub(crate) fn better_levels(&self, least: f64, random: &mut Random) -> Option<Vec<Level>> {
        let points = Region::Inside.draw(&self.frame, 4 * POINTS, random);
        let level = |(index, old): (usize, &Level)| {
            let values = self.values(&output(index, 0), &points);
            // A field that is all but constant shows only the network's errors.
            Level::of(&values)
                .map_or(*old, |new| Level { scale: new.scale.max(least * old.scale), ..new })
        };
        let levels = Vec::from_iter(self.frame.levels.iter().enumerate().map(level));
        let mut ratios =
            levels.iter().zip(&self.frame.levels).map(|(new, old)| new.scale / old.scale);
        // A solution that has decayed may only have lost its way.
        ratios
            .any(|ratio| ratio > 5.0 || ratio < 0.2 && self.frame.time().is_none())
            .then_some(levels)
    }
}

impl Term {
    /// How much the formula typically changes when the outputs and their derivatives change by one.
    pub fn size(&self, net: &Net, region: Region, random: &mut Random) -> f64 {
        self.size_at(net, &region.draw(&net.frame, POINTS, random))
    }

    pub fn size_at(&self, net: &Net, points: &Points) -> f64 {
        let columns = self.linearise(net, points);
        let norm = |point: usize| squares(columns[1..].iter().map(|column| &column[point])).sqrt();
        let mut norms = Vec::from_iter((0..points.len()).map(norm));
        norms.sort_by(f64::total_cmp);
        let mut level = net.parameters.clone();
        level[..net.mlp.size()].fill(0.0);
        let source = if self.has_derivatives() {
            root_mean_square(&self.values(&net.mlp, &level, points))
        } else {
            0.0
        };
        let typical = norms[norms.len() / 2];
        let candidates =
            [typical.hypot(source), typical, norms[norms.len() - 1], root_mean_square(&columns[0])];

        candidates.into_iter().find(|size| size.is_normal()).unwrap_or(1.0)
    }
}

impl Statement<'_> {
    /// A first guess at the levels, from the conditions and from formulas that were read at
    /// points. A field takes the values that are stated for it, or the size that it needs to
    /// balance the other terms of a formula, if that is larger.
    pub fn guess_levels(&self, groups: &[Group], random: &mut Random) -> Result<Frame> {
        let (mut frame, unknowns) = (self.frame.clone(), vec![0.0; self.priors.len()]);
        let drawn = Vec::from_iter(
            self.conditions.iter().map(|own| own.region.draw(&frame, POINTS, random)),
        );
        let conditions = self
            .conditions
            .iter()
            .zip(&drawn)
            .map(|(own, points)| (&own.formula, points, &own.place));
        let formulas: Vec<_> = conditions
            .chain(groups.iter().map(|own| (&own.formula, &own.points, &own.place)))
            .collect();
        let mut linearise = |frame: &Frame| {
            let net = Net::level(frame, &unknowns, random);
            let one = |&(formula, points, _): &(_, &Points, _)| {
                let term = Term::new(formula, frame);
                let columns = term.linearise(&net, points);
                (term.slots, columns)
            };
            Vec::from_iter(formulas.iter().map(one))
        };

        let mut stated = vec![vec![]; frame.levels.len()];
        for (slots, columns) in linearise(&frame) {
            if let [[output, 0]] = slots[..] {
                let values =
                    columns[0].iter().zip(&columns[1]).map(|(value, slope)| -value / slope);
                stated[output].extend(values.filter(|value| value.is_finite()));
            }
        }
        let mut is_known = vec![];
        for (level, values) in frame.levels.iter_mut().zip(&stated) {
            let centre = mean(values);
            is_known.push(Level::of(values).is_some());
            *level = Level::of(values)
                .unwrap_or(Level { centre, scale: if centre == 0.0 { 1.0 } else { centre.abs() } });
        }

        for round in 0..4 {
            let mut needed = vec![0.0f64; frame.levels.len()];
            for (slots, columns) in linearise(&frame) {
                let norm = |counts: &dyn Fn(usize) -> bool| {
                    let own = slots.iter().zip(&columns[1..]).filter(|(slot, _)| counts(slot[0]));
                    own.fold(0.0f64, |norm, (_, column)| norm.hypot(root_mean_square(column)))
                };
                for &[own, _] in &slots {
                    let others = if is_known[own] || round == 0 {
                        0.0
                    } else {
                        norm(&|other| is_known[other])
                    };
                    let ratio =
                        root_mean_square(&columns[0]).hypot(others) / norm(&|other| other == own);
                    if ratio.is_finite() && (round == 0 || !is_known[own]) {
                        needed[own] = needed[own].max(ratio);
                    }
                }
            }
            for ((level, is_known), ratio) in frame.levels.iter_mut().zip(&mut is_known).zip(needed)
            {
                if ratio > if *is_known { 3.0 } else { 1e-9 } {
                    (level.scale, *is_known) = (level.scale * ratio, true);
                }
            }
        }

        // Fields at their centres may well be zero, so this is tried a little way off.
        let net = Net::new(frame.clone(), &[8], &unknowns, random);
        for (formula, points, place) in formulas {
            let values = net.values(formula, points);
            if !values.iter().all(|value| value.is_finite()) {
                return Err(Fault::NotFinite.at(place));
            }
        }
        Ok(frame)
    }
}
