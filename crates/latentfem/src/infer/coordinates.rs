//! Unconstrained coordinates for the unknowns, of order one whatever their units.

use latentfem_lang::{Prior, Problem};

/// Maps a point z, with one entry for each free unknown, to the values of all the unknowns.
#[derive(Clone, Debug)]
pub(crate) struct Coordinates {
    /// The index of each free unknown, and its transform.
    pub free: Vec<(usize, Transform)>,
    /// The values of the unknowns that are not free.
    base: Vec<f64>,
    /// The unknowns whose density is taken over their stated scale, and not over z.
    untilted: Vec<usize>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Transform {
    /// centre + scale z. With a prior, z is standard normal.
    Linear { centre: f64, scale: f64, prior: bool },
    /// Uniform between two bounds, of the value or of its logarithm.
    Logistic { low: f64, high: f64, log: bool },
    /// exp(z) shape / rate.
    Gamma { shape: f64, rate: f64 },
    /// floor + scale exp(z), with a prior so wide that it only keeps an unseen level finite.
    Level { scale: f64, floor: f64 },
}

const LEVEL_SPREAD: f64 = 4.0;
/// Readings with no noise at all would otherwise drive a level down until rounding is fitted.
const QUIETEST: f64 = 1e-5;

fn logistic(z: f64) -> f64 {
    1.0 / (1.0 + (-z).exp())
}

impl Transform {
    /// `level` is the size that suits a noise level, and `extent` the length of the domain.
    pub fn new(prior: Prior, level: f64, extent: f64) -> Self {
        match prior {
            Prior::Normal { mean, sd } => Self::Linear { centre: mean, scale: sd, prior: true },
            Prior::Uniform { low, high } => Self::Logistic { low, high, log: false },
            Prior::LogUniform { low, high } => {
                Self::Logistic { low: low.ln(), high: high.ln(), log: true }
            }
            Prior::Gamma { shape, rate } => Self::Gamma { shape, rate },
            Prior::Learn { start } => Self::Linear {
                centre: start,
                scale: if start == 0.0 { 1.0 } else { start.abs() },
                prior: false,
            },
            Prior::NoiseLevel => Self::Level { scale: level, floor: QUIETEST * level },
            Prior::NoiseLength => {
                Self::new(Prior::LogUniform { low: extent / 100.0, high: extent }, level, extent)
            }
        }
    }

    /// The value at z, and its derivative.
    pub fn value(self, z: f64) -> (f64, f64) {
        let exponential = |scale: f64| (scale * z.exp(), scale * z.exp());
        match self {
            Self::Linear { centre, scale, .. } => (centre + scale * z, scale),
            Self::Logistic { low, high, log } => {
                let (value, slope) =
                    (low + (high - low) * logistic(z), (high - low) * logistic(z) * logistic(-z));
                if log { (value.exp(), value.exp() * slope) } else { (value, slope) }
            }
            Self::Gamma { shape, rate } => exponential(shape / rate),
            Self::Level { scale, floor } => (floor + scale * z.exp(), scale * z.exp()),
        }
    }

    pub fn coordinate(self, value: f64) -> f64 {
        match self {
            Self::Linear { centre, scale, .. } => (value - centre) / scale,
            Self::Logistic { low, high, log } => {
                let share = (((if log { value.ln() } else { value }) - low) / (high - low))
                    .clamp(1e-12, 1.0 - 1e-12);
                (share / (1.0 - share)).ln()
            }
            Self::Gamma { shape, rate } => (value * rate / shape).ln(),
            Self::Level { scale, floor } => ((value - floor) / scale).max(1e-30).ln(),
        }
    }

    /// The log prior density of z up to a constant, its derivative, and the curvature that the
    /// prior and the bend of the transform give to a mode at z.
    pub fn log_prior(self, z: f64) -> [f64; 3] {
        let normal = |sd: f64| [-0.5 * (z / sd).powi(2), -z / (sd * sd), 1.0 / (sd * sd)];
        match self {
            Self::Linear { prior: true, .. } => normal(1.0),
            Self::Linear { .. } => [0.0; 3],
            Self::Logistic { .. } => {
                let (up, down) = (logistic(z), logistic(-z));
                [-z.abs() - 2.0 * (-z.abs()).exp().ln_1p(), down - up, 1.0 - 2.0 * up * down]
            }
            Self::Gamma { shape, .. } => {
                [shape * (z - z.exp()), shape * (1.0 - z.exp()), shape * z.exp()]
            }
            Self::Level { .. } => normal(LEVEL_SPREAD),
        }
    }

    /// The part of the log prior, and of its derivative, that the user did not state.
    fn tilt(self, z: f64) -> [f64; 2] {
        match self {
            Self::Linear { .. } => [0.0; 2],
            Self::Gamma { shape, .. } => [shape.min(1.0) * z, shape.min(1.0)],
            Self::Logistic { .. } | Self::Level { .. } => {
                let [value, slope, _] = self.log_prior(z);
                [value, slope]
            }
        }
    }

    /// The variance of z under the prior.
    pub fn prior_variance(self) -> f64 {
        match self {
            Self::Linear { prior: true, .. } => 1.0,
            Self::Linear { .. } => f64::INFINITY,
            Self::Logistic { .. } => std::f64::consts::PI.powi(2) / 3.0,
            Self::Gamma { shape, .. } => (1.0 + 0.6 / shape) / shape,
            Self::Level { .. } => LEVEL_SPREAD * LEVEL_SPREAD,
        }
    }

    /// Whether it is a `learn`, whose scale is only a guess.
    pub fn is_free(self) -> bool {
        matches!(self, Self::Linear { prior: false, .. })
    }

    /// A coordinate that lies about this share of the way through the prior.
    pub fn spread(self, share: f64) -> f64 {
        let z = (share / (1.0 - share)).ln();
        match self {
            Self::Logistic { .. } => z,
            Self::Linear { prior: true, .. } => z / 1.7,
            Self::Gamma { shape, .. } => z / 1.7 / shape.sqrt().max(0.5),
            Self::Linear { .. } | Self::Level { .. } => 0.0,
        }
    }
}

impl Coordinates {
    /// Every unknown is free. `levels` holds a suitable size for each that is a noise level.
    pub fn new(problem: &Problem, levels: &[f64]) -> Self {
        let extent = problem.axes.first().map_or(1.0, |axis| axis.high - axis.low);
        let priors = problem.unknowns.iter().zip(levels);
        let free = priors.map(|(unknown, &level)| Transform::new(unknown.prior, level, extent));
        Self { free: free.enumerate().collect(), base: vec![0.0; levels.len()], untilted: vec![] }
    }

    /// The middle of each prior, with noise levels of one.
    pub fn typical(problem: &Problem) -> Vec<f64> {
        let count = problem.unknowns.len();
        Self::new(problem, &vec![1.0; count]).values(&vec![0.0; count])
    }

    /// Holds the unknowns for which there is a value.
    pub fn fixing(&self, value: impl Fn(usize) -> Option<f64>) -> Self {
        let mut fixed = self.clone();
        fixed.free.retain(|&(index, _)| {
            value(index).inspect(|&value| fixed.base[index] = value).is_none()
        });
        fixed
    }

    /// With these coordinates' priors as they were stated, so that under a flat prior the mode is
    /// the maximum of the likelihood.
    pub fn untilted(&self, coordinates: impl Iterator<Item = usize>) -> Self {
        Self { untilted: coordinates.map(|i| self.free[i].0).collect(), ..self.clone() }
    }

    fn prior_at(&self, (index, transform): (usize, Transform), z: f64) -> [f64; 2] {
        let [value, slope, _] = transform.log_prior(z);
        let tilt = if self.untilted.contains(&index) { transform.tilt(z) } else { [0.0; 2] };
        [value - tilt[0], slope - tilt[1]]
    }

    pub fn len(&self) -> usize {
        self.free.len()
    }

    pub fn values(&self, point: &[f64]) -> Vec<f64> {
        let mut values = self.base.clone();
        self.free
            .iter()
            .zip(point)
            .for_each(|(&(index, transform), &z)| values[index] = transform.value(z).0);
        values
    }

    /// The values after a step that is straight on the priors' own scales, where the ridge of a
    /// known sum or ratio is straight too. `None` if that leaves a prior's range.
    pub fn stepped(&self, point: &[f64], step: &[f64]) -> Option<Vec<f64>> {
        let moved = |((&(_, transform), &z), &step): ((&(usize, Transform), &f64), &f64)| {
            let odds = (1.0 + logistic(-z) * step) / (1.0 - logistic(z) * step);
            match transform {
                Transform::Logistic { .. } => (odds > 0.0).then(|| z + odds.ln()),
                _ => Some(z + step),
            }
        };
        let point: Option<Vec<f64>> = self.free.iter().zip(point).zip(step).map(moved).collect();
        point.map(|point| self.values(&point))
    }

    pub fn point(&self, values: &[f64]) -> Vec<f64> {
        self.free.iter().map(|&(index, transform)| transform.coordinate(values[index])).collect()
    }

    pub fn log_prior(&self, point: &[f64]) -> f64 {
        self.free.iter().zip(point).map(|(&free, &z)| self.prior_at(free, z)[0]).sum()
    }

    pub fn prior_gradient(&self, point: &[f64]) -> Vec<f64> {
        self.free.iter().zip(point).map(|(&free, &z)| self.prior_at(free, z)[1]).collect()
    }

    /// The gradient in z of a function of the values, plus `weight` times that of the log prior.
    pub fn gradient(&self, point: &[f64], by_unknown: &[f64], weight: f64) -> Vec<f64> {
        let one = |(&(index, transform), &z): (&(usize, Transform), &f64)| {
            by_unknown[index] * transform.value(z).1
                + weight * self.prior_at((index, transform), z)[1]
        };
        self.free.iter().zip(point).map(one).collect()
    }
}
