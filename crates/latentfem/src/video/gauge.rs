//! The unknowns from a fixed encoder's readings, whose gain and offset are unknown too.
//!
//! A reading x of the value v is modelled as x = centre + (v − centre − spread × offset) / gain.

use latentfem_lang::{Expr, Prior, Symbol, Unknown};

use super::coder::Scale;
use super::excerpt::vague_state;
use super::{Footage, Guess, cost};
use crate::error::Result;
use crate::infer::{Axes, Coordinates, Objective, newton_step, physical};
use crate::input::{Record, Study};
use crate::linalg::moved;
use crate::resolution::Resolution;
use crate::statespace::StateSpace;

pub(super) struct Gauge<'a> {
    /// The problem, with a gain and an offset after its own unknowns for each scale.
    pub study: Study,
    pub records: &'a [Record],
    pub coordinates: Coordinates,
    /// The scales that are open, with their signs tried.
    scales: Vec<Scale>,
    /// All the scales, as they were.
    sizes: Vec<Scale>,
}

impl<'a> Gauge<'a> {
    /// `signs` has an entry for each scale, or none to leave them as they are. Entries of `learn`
    /// keep their values.
    pub fn new(
        footage: Footage,
        records: &'a [Record],
        guess: &Guess,
        scales: &[Scale],
        signs: &[f64],
    ) -> Result<Self> {
        let Footage { study, film, .. } = footage;
        let mut problem = study.problem().clone();
        let observation = &mut problem.observations[film.observation];
        for ((value, Scale { centre, spread }), sign) in
            observation.values.iter_mut().zip(scales).zip(signs)
        {
            let priors =
                [Prior::LogUniform { low: 0.25, high: 4.0 }, Prior::Normal { mean: 0.0, sd: 2.0 }];
            let [gain, offset] = priors.map(|prior| {
                problem.unknowns.push(Unknown {
                    name: String::new(),
                    prior,
                    place: observation.place.clone(),
                });
                Expr::from(Symbol::Unknown(problem.unknowns.len() - 1))
            });
            *value = (&*value - *centre - offset * *spread) / (gain * *sign) + *centre;
        }
        let (values, mut levels) = (guess.values(), guess.levels.clone());
        levels.resize(problem.unknowns.len(), 1.0);
        let is_learned =
            |index: usize| matches!(problem.unknowns[index].prior, Prior::Learn { .. });
        let held = (0..values.len()).filter(|&index| is_learned(index)).count() > MOST_LEARNED;
        let coordinates = Coordinates::new(&problem, &levels)
            .fixing(|index| (held && is_learned(index)).then(|| values[index]));
        let mut study = study.with(study.evidence.with_records(vec![]))?;
        study.restate(problem)?;
        let sizes = scales.to_vec();
        let scales = scales
            .iter()
            .zip(signs)
            .map(|(scale, sign)| Scale { spread: scale.spread * sign, ..*scale });
        Ok(Self { study, records, coordinates, scales: scales.collect(), sizes })
    }

    /// The point with these values of the problem's own unknowns, and the scales unchanged.
    pub fn point(&self, own: &[f64]) -> Vec<f64> {
        self.coordinates.point(&[own, &[1.0, 0.0].repeat(self.scales.len())].concat())
    }

    /// The coordinates of the problem's own unknowns that are not noise.
    pub fn constants(&self) -> Vec<usize> {
        let own = self.coordinates.len() - 2 * self.scales.len();
        physical(&self.study, &self.coordinates)
            .into_iter()
            .filter(|&coordinate| coordinate < own)
            .collect()
    }

    /// A move of the constants alone.
    pub fn of_constants(&self, shift: &[f64]) -> Vec<f64> {
        let mut own = vec![0.0; shift.len()];
        self.constants().into_iter().for_each(|coordinate| own[coordinate] = shift[coordinate]);
        own
    }

    /// The values of the problem's own unknowns at a point, with the scales corrected by it.
    pub fn apply(&self, point: &[f64], scales: &mut [Scale]) -> Vec<f64> {
        let mut values = self.coordinates.values(point);
        let corrections = values.split_off(values.len() - 2 * self.scales.len());
        for ((scale, signed), correction) in
            scales.iter_mut().zip(&self.scales).zip(corrections.chunks(2))
        {
            *scale = Scale {
                centre: scale.centre + scale.spread * correction[1],
                spread: signed.spread * correction[0],
            };
        }
        values
    }

    pub fn space(&self, resolution: Resolution) -> Result<StateSpace> {
        let mut space =
            StateSpace::new(&self.study, &self.study.evidence.channels, self.records, resolution)?;
        for later in (0..self.records.len()).filter(|&record| self.records[record].continues) {
            space.set_start(later, vague_state(&self.study, &self.sizes, resolution));
        }
        Ok(space)
    }

    pub fn objective<'b>(&'b self, space: &'b StateSpace) -> Objective<'b> {
        Objective { space, coordinates: &self.coordinates }
    }

    pub fn cost(&self, resolution: Resolution) -> f64 {
        cost::gradients(&self.study, self.records, resolution).sum()
    }

    /// How far the mode at `point` would move at another resolution, by one Newton step.
    pub fn shift(
        &self,
        point: &[f64],
        axes: &Axes,
        gradient: &[f64],
        resolution: Resolution,
    ) -> Result<Vec<f64>> {
        let (_, other) = self.objective(&self.space(resolution)?).gradient(point)?;
        Ok(newton_step(axes, &moved(&other, gradient, -1.0)))
    }
}

/// More entries of `learn` than this are a matrix to be trained with the networks, not constants.
pub(super) const MOST_LEARNED: usize = 8;
