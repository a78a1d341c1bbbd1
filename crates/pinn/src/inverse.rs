//! The posterior of fields and unknowns, given readings.
//!
//! Its mode minimises `Σ (residual / sd)² + weight² × physics + priors`. The physics begins weak,
//! so that the network finds the data before it obeys wrong constants, and is tightened for as long
//! as the network can follow. The Gauss-Newton matrix there is the posterior's precision.

use faer::{Mat, MatRef};
use latentfem_lang::schema::Neural;

use crate::descent::{Budget, FEWEST_ITERATIONS, Loss, Stop, squares};
use crate::error::Result;
use crate::fit::Fit;
use crate::goal::{Goal, Source, huber};
use crate::jacobian::Factor;
use crate::journal::Trainer;
use crate::march::ladder;
use crate::net::{Frame, Net};
use crate::noise::{FLOOR, Noise};
use crate::points::{Points, Region};
use crate::readings::Group;
use crate::scales::root_mean_square;
use crate::statement::Statement;
use crate::term::{Term, output};
use crate::{Random, normal};

/// The least and the greatest precision of the physics, over that of all the readings.
const STRICTNESS: [f64; 2] = [0.1, 1e3];
const MOST_ROUNDS: usize = 14;
/// Given `iterations`, they are shared among so many rounds.
const FIXED_ROUNDS: usize = 5;

pub(crate) struct Inverse<'a> {
    pub statement: &'a Statement<'a>,
    pub groups: &'a [Group],
    pub settings: &'a Neural,
    pub noise: Noise<'a>,
    pub net: Net,
    /// The centre of the weights' prior. About zero, the neurons that the mode does not need would
    /// vanish, and with them every shape that the posterior allows beside it.
    start: Net,
    /// Which of the ladder's widths the network has.
    pub rung: usize,
    strictness: f64,
    /// On each of the noise's coordinates.
    information: Vec<f64>,
    random: Random,
}

/// The posterior about the current parameters. The lists are for all readings, group after group.
pub(crate) struct Linear {
    pub factor: Factor,
    pub sds: Vec<f64>,
    /// Model less reading.
    pub residuals: Vec<f64>,
    pub leverages: Vec<f64>,
    /// The physics' residuals over their typical sizes, in the root mean square.
    pub physics: f64,
}

impl Linear {
    pub fn standardised(&self) -> Vec<f64> {
        self.residuals.iter().zip(&self.sds).map(|(residual, sd)| residual / sd).collect()
    }

    /// The readings, less what the fit has used up.
    pub fn spare(&self) -> f64 {
        self.leverages.iter().map(|leverage| 1.0 - leverage).sum()
    }
}

fn row_squares(rows: MatRef<f64>) -> Mat<f64> {
    Mat::from_fn(rows.nrows(), 1, |row, _| rows.row(row).squared_norm_l2())
}

impl<'a> Inverse<'a> {
    pub fn new(
        statement: &'a Statement,
        groups: &'a [Group],
        frame: Frame,
        settings: &'a Neural,
        mut random: Random,
    ) -> Self {
        let ladder = ladder(settings, &frame);
        let rung = if settings.iterations.is_some() { ladder.len() / 2 } else { 0 };
        // A symmetry among the unknowns would hold them at a saddle. A regression has many.
        let reach = if frame.levels.is_empty() { 1.0 } else { 0.1 };
        let start = Vec::from_iter(
            statement.priors.iter().map(|&prior| reach * f64::from(prior) * normal(&mut random)),
        );
        let mut net = Net::new(frame, &ladder[rung], &start, &mut random);
        let noise = Noise::new(statement, groups, &net);
        let guesses = Vec::from_iter(noise.sizes.iter().map(|size| 0.1 * size));
        let information = noise.learn(&mut net, &guesses, &vec![0.0; guesses.len()]);
        Self {
            statement,
            groups,
            settings,
            noise,
            start: net.clone(),
            net,
            rung,
            strictness: 0.01,
            information,
            random,
        }
    }

    /// The coordinates that do more than set a noise level.
    pub fn constants(&self) -> impl Iterator<Item = usize> {
        let is_level = |index: usize| self.noise.coordinates.iter().any(|own| own.0 == index);
        (0..self.statement.priors.len()).filter(move |&index| !is_level(index))
    }

    fn weighted(&self, sds: &[f64]) -> Vec<(Term, Points)> {
        let mut sds = sds.iter();
        let one = |group: &Group| {
            let weights = sds.by_ref().take(group.points.len()).map(|sd| sd.recip()).collect();
            (Term::new(&group.formula, &self.net.frame), Points { weights, ..group.points.clone() })
        };
        self.groups.iter().map(one).collect()
    }

    /// The precision with which all the readings would fix a field that could only be scaled.
    fn precision_of(&self, sds: &[f64]) -> f64 {
        self.noise.sizes.iter().zip(sds).map(|(size, sd)| (size / sd).powi(2)).sum()
    }

    /// The physics' goals come first.
    pub fn loss(&mut self, sds: &[f64]) -> Loss<'a> {
        let weight = (self.strictness * self.precision_of(sds)).sqrt();
        let mut goals =
            self.statement.goals(&self.net, weight, None, self.settings, &mut self.random);
        goals.extend(
            self.weighted(sds)
                .into_iter()
                .map(|(term, points)| Goal { term, source: Source::Fixed(points) }),
        );
        // A sharp solution needs large weights, and the prior gives way to it.
        let of_weights = 0.2 / root_mean_square(self.net.weights()).max(1.0).powi(2);
        let of_unknowns =
            self.statement.priors.iter().map(|&has_prior| if has_prior { 1.0 } else { 1e-6 });
        let of_weights = self.start.weights().iter().map(|&centre| [centre, of_weights]);
        Loss {
            goals,
            priors: of_weights.chain(of_unknowns.map(|precision| [0.0, precision])).collect(),
        }
    }

    /// With every sd, the physics' too, multiplied by `inflation`.
    pub fn linearise(&mut self, inflation: f64) -> Result<Linear> {
        let sds = Vec::from_iter(self.noise.sds(&self.net).into_iter().map(|sd| inflation * sd));
        let mut loss = self.loss(&sds);
        for (&(coordinate, _), information) in self.noise.coordinates.iter().zip(&self.information)
        {
            loss.priors[self.net.mlp.size() + coordinate][1] += information.max(0.25);
        }
        let (net, pools) = (&self.net, loss.pools(&self.net, &mut self.random));
        let factor = loss.factor(net, &pools)?;
        let mut of_physics = loss.residuals(net, &net.parameters, &pools);
        let of_readings = of_physics.split_off(of_physics.len() - self.groups.len()).concat();
        let parts = loss.goals.iter().zip(&pools).zip(&of_physics);
        let cost: f64 =
            parts.map(|((goal, pool), own)| huber(own, pool, goal.knee(pool, own))).sum();
        let leverages = self.whitened(&factor, &sds, 1, row_squares);
        Ok(Linear {
            physics: (cost / (self.strictness * self.precision_of(&sds))).sqrt(),
            residuals: of_readings.iter().zip(&sds).map(|(residual, sd)| residual * sd).collect(),
            leverages: leverages.col(0).iter().map(|leverage| leverage.min(1.0)).collect(),
            factor,
            sds,
        })
    }

    /// What `reduce` makes of the rows of J L⁻ᵀ. Their products are the hat matrix.
    pub fn whitened(
        &self,
        factor: &Factor,
        sds: &[f64],
        width: usize,
        reduce: impl Fn(MatRef<f64>) -> Mat<f64> + Sync,
    ) -> Mat<f64> {
        let parts = self.weighted(sds);
        factor.whitened_rows(
            &self.net,
            parts.iter().map(|(term, points)| (term, points)),
            width,
            reduce,
        )
    }

    /// How far the fields and the unknowns have moved, in posterior standard deviations.
    fn shift(&mut self, before: &Net, factor: &Factor) -> f64 {
        let (net, mut points) =
            (&self.net, Region::Inside.draw(&self.net.frame, 256, &mut self.random));
        points.weights.fill(1.0);
        let fields = net
            .frame
            .levels
            .iter()
            .enumerate()
            .map(|(index, level)| (output(index, 0), 10.0 * FLOOR * level.scale));
        let unknowns = (0..net.unknowns().len())
            .map(|index| (latentfem_lang::Symbol::Unknown(index).into(), FLOOR));
        let one = |(formula, floor)| {
            let [now, then] = [net, before].map(|net| net.values(&formula, &points));
            let variances = factor.whitened_rows(
                net,
                [(&Term::new(&formula, &net.frame), &points)],
                1,
                row_squares,
            );
            let shifts =
                (0..now.len()).map(|i| (now[i] - then[i]) / variances[(i, 0)].sqrt().hypot(floor));
            root_mean_square(&Vec::from_iter(shifts))
        };
        fields.chain(unknowns).map(one).fold(0.0, f64::max)
    }

    /// One descent, after which the noise levels are brought up to date.
    fn round(&mut self, trainer: &mut Trainer, stop: Stop) -> Result<(Linear, usize)> {
        let (loss, before) = (self.loss(&self.noise.sds(&self.net)), self.net.parameters.clone());
        let (_, iterations) = trainer.descend(&loss, &mut self.net, stop)?;
        for &(coordinate, _) in &self.noise.coordinates {
            let at = self.net.mlp.size() + coordinate;
            self.net.parameters[at] = before[at];
        }
        let linear = self.linearise(1.0)?;
        // Exact readings that the model can pass through show no scatter.
        let share =
            f64::from(linear.spare() > 0.5 || !self.groups.iter().all(|group| group.is_exact));
        let residuals = Vec::from_iter(linear.residuals.iter().map(|residual| share * residual));
        self.information = self.noise.learn(&mut self.net, &residuals, &linear.leverages);
        self.noise.localise(&self.net, &linear.residuals, &linear.leverages);
        Ok((linear, iterations))
    }

    /// The strictness at which the network's errors in the physics would cost a fair share of
    /// what the readings do.
    fn affordable(&self, linear: &Linear) -> f64 {
        let share = linear.sds.len().max(50) as f64;
        // A larger error is not the network's: it is bending the physics to suit the readings.
        let error = linear.physics.min(0.005);
        let strictness = share / (error * error * self.precision_of(&self.noise.sds(&self.net)));
        strictness.clamp(STRICTNESS[0], STRICTNESS[1]).min(30.0 * self.strictness)
    }

    /// Finds the mode.
    pub fn solve(mut self, trainer: &mut Trainer) -> Result<Fit<'a>> {
        if let Some(total) = self.settings.iterations {
            for iterations in (0..FIXED_ROUNDS).map(|round| (total.0 + round) / FIXED_ROUNDS) {
                let linear = self.round(trainer, Stop::after(iterations))?.0;
                self.strictness = self.affordable(&linear);
            }
            return Fit::new(self, None);
        }
        let (ladder, readings) = (ladder(self.settings, &self.net.frame), self.noise.sizes.len());
        let (mut budget, mut moved, mut is_wider) = (Budget::new(2e12), None, false);
        let mut last = f64::INFINITY;
        for round in 0..MOST_ROUNDS {
            let before = self.net.clone();
            let iterations = budget.iterations(&self.net, readings).clamp(20, 200);
            let (linear, taken) = self.round(
                trainer,
                Stop {
                    iterations,
                    loss: 0.0,
                    gain: 0.15,
                    patience: 12,
                    noise: Some(readings as f64),
                },
            )?;
            budget.spend(&self.net, readings, taken);
            let (shift, strictness) =
                (self.shift(&before, &linear.factor), self.affordable(&linear));
            let is_steady = strictness < 3.0 * self.strictness;
            self.strictness = strictness;
            if is_wider {
                moved = Some(shift);
            }
            // With the physics met, a wider network could only bring the readings closer.
            let misfit = squares(&linear.residuals);
            let is_enough = strictness > 0.3 * STRICTNESS[1] && misfit > 0.9 * last;
            last = misfit;
            if is_steady
                && (shift < 0.3 || is_enough && shift < 2.0)
                && (moved.is_some() || ladder.len() == 1)
            {
                break;
            }
            if round == 0
                && let Some(levels) = self.net.better_levels(0.15, &mut self.random)
            {
                self.net.relevel(levels);
                self.noise = Noise::new(self.statement, self.groups, &self.net);
            }
            is_wider = is_steady && self.rung + 1 < ladder.len();
            if is_wider {
                let grown = |net: &Net| {
                    net.grown(net.frame.clone(), &ladder[self.rung + 1], &mut self.random.clone())
                };
                let (wider, start) = (grown(&self.net), grown(&self.start));
                if budget.iterations(&wider, readings) < FEWEST_ITERATIONS {
                    break;
                }
                (self.net, self.start, self.rung) = (wider, start, self.rung + 1);
            } else if budget.iterations(&self.net, readings) < 20 {
                break;
            }
        }
        Fit::new(self, moved)
    }
}
