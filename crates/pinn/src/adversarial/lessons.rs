//! What the adversarial recipe trains on: values for the discriminator to judge, and residuals.

use latentfem_lang::schema::Neural;
use latentfem_lang::{Expr, Kinds, Symbol};

use crate::net::{Frame, Level, Net};
use crate::points::{Points, Region};
use crate::readings::Group;
use crate::statement::{Condition, Statement};
use crate::term::{Term, output};
use crate::{Random, normal};

const INITIAL_POINTS: usize = 50;
const BOUNDARY_POINTS: usize = 100;

pub(crate) struct Lesson {
    pub term: Term,
    pub points: Points,
    /// The weight of a residual. Values that are judged have none.
    pub penalty: Option<f64>,
    pub level: Level,
    /// What the encoder and the discriminator see beside a value, by input and point.
    pub context: Vec<Vec<f64>>,
}

/// The nearest power of `base`, so that a problem of order one is trained just as it is written.
fn rounded(size: f64, base: f64) -> f64 {
    base.powf(size.log(base).round())
}

impl Level {
    pub(crate) fn rounded(self) -> Self {
        let scale = rounded(self.scale, 100.0);
        Self { centre: (self.centre / scale / 4.0).round() * scale * 4.0, scale }
    }
}

/// The output and the values that a condition states for it, if it is of that simple kind.
fn stated_values(Condition { formula, region, .. }: &Condition) -> Option<(Expr, Expr)> {
    let [own] = Vec::from_iter(latentfem_lang::derivatives(formula))[..] else { return None };
    let slope = formula.derivative(Symbol::Field(own)).number()?;
    let is_value = *region != Region::Inside && own.order() + own.time == 0;
    is_value.then(|| {
        (
            output(own.component, 0),
            formula.substitute(Kinds::FIELD, &mut |_| Some(Expr::ZERO)) / -slope,
        )
    })
}

impl Statement<'_> {
    pub fn lessons(
        &self,
        frame: &Frame,
        groups: &[Group],
        unknowns: &[f64],
        settings: &Neural,
        random: &mut Random,
    ) -> Vec<Lesson> {
        let (net, start) = (Net::new(frame.clone(), &[8], unknowns, random), Region::start(frame));
        let sides = self
            .conditions
            .iter()
            .filter(|own| ![Region::Inside, start].contains(&own.region))
            .count();
        let mut judged = Vec::from_iter(
            groups.iter().map(|group| (group.formula.clone(), group.points.clone())),
        );
        let mut penalties = vec![];
        for condition in &self.conditions {
            let count = match condition.region {
                Region::Inside => settings
                    .collocation
                    .map_or(if frame.variables.len() > 1 { 10_000 } else { 100 }, |count| count.0),
                region if region == start => INITIAL_POINTS,
                _ => (BOUNDARY_POINTS / sides).max(10),
            };
            let mut points = condition.region.draw(frame, count, random);
            if let Some((formula, values)) = stated_values(condition) {
                // Each point is from a realisation of its own.
                points.coordinates[frame.variables.len()..]
                    .iter_mut()
                    .for_each(|column| column.fill_with(|| normal(random)));
                points.targets = net.values(&values, &points);
                judged.push((formula, points));
            } else {
                let term = Term::new(&condition.formula, frame);
                let level =
                    Level { centre: 0.0, scale: rounded(term.size_at(&net, &points), 100.0) };
                let penalty = Some(settings.physics_weight.map_or(1.0, |weight| weight.0));
                penalties.push(Lesson { term, points, penalty, level, context: vec![] });
            }
        }
        let mut kinds = Vec::<(Expr, Points)>::new();
        for (formula, points) in judged {
            match kinds
                .iter_mut()
                .find(|kind| kind.0.symbol().is_some() && kind.0.symbol() == formula.symbol())
            {
                Some((_, all)) => (0..points.len())
                    .for_each(|i| all.push(points.point(i), points.targets[i], 1.0)),
                None => kinds.push((formula, points)),
            }
        }
        let count = kinds.len();
        let lesson = |(index, (formula, points)): (usize, (Expr, Points))| {
            let features =
                frame.features().into_iter().filter(|own| own.coordinate < frame.variables.len());
            let mut context = Vec::from_iter(features.map(|own| own.values(&points)));
            context.extend((1..count).map(|kind| vec![f64::from(kind == index); points.len()]));
            let term = Term::new(&formula, frame);
            let level = Level {
                centre: crate::scales::mean(&points.targets),
                scale: term.size_at(&net, &points),
            };
            Lesson { term, points, penalty: None, level: level.rounded(), context }
        };
        kinds.into_iter().enumerate().map(lesson).chain(penalties).collect()
    }
}
