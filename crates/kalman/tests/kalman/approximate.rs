//! On a linear model, the approximate filters at full rank against the exact one.

use latentfem_kalman::approximate::{
    self, Block, Dynamics, Failure, Found, Kind, Method, Root, Task,
};
use latentfem_kalman::{Sensor, Wanted, filter};
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus as Rng;

use crate::assert_close;
use crate::cases::{Case, units};
use crate::oracle::{apply, blend, inverse};

struct Linear<'a>(&'a Case, Root);

impl Linear<'_> {
    /// L⁻¹ applied to `column(x)`, for each column x.
    fn solve(&self, step: usize, block: &mut Block, column: impl Fn(Vec<f64>) -> Vec<f64>) {
        let model = &self.0.model;
        let left = &model.steps[self.0.schedule.path[step] as usize].left;
        let left =
            (!left.is_empty()).then(|| inverse(blend(model.size, &model.operators, left, false)));
        for j in 0..block.width {
            let x = column((0..block.rows).map(|i| block.row(i)[j]).collect());
            let x = left.as_ref().map_or(x.clone(), |left| apply(left, &x));
            x.iter().enumerate().for_each(|(i, &value)| block.row_mut(i)[j] = value);
        }
    }

    fn step(&self, step: usize, block: &mut Block, forced: f64) {
        let Case { model, schedule, runs } = self.0;
        let right = &model.steps[schedule.path[step] as usize].right;
        let right = blend(model.size, &model.operators, right, false);
        self.solve(step, block, |x| {
            let mut x = apply(&right, &x);
            for (load, input) in model.loads.iter().zip(&runs[0].inputs[2 * step..]) {
                load.iter().for_each(|&(i, weight)| x[i] += forced * weight * input);
            }
            x
        });
    }
}

impl Dynamics for Linear<'_> {
    fn start(&mut self, _: usize) -> Result<(Vec<f64>, Root), Failure> {
        let columns = Block::root_of(self.0.model.size, &self.0.model.start);
        Ok((self.0.runs[0].start.clone(), Root { columns, lost: 0.0 }))
    }

    fn linearise(&mut self, step: usize, x: &mut [f64], block: &mut Block) -> Result<(), Failure> {
        let mut state = Block { rows: x.len(), width: 1, data: x.to_vec() };
        self.step(step, &mut state, 1.0);
        self.step(step, block, 0.0);
        x.copy_from_slice(&state.data);
        Ok(())
    }

    fn advance(&mut self, step: usize, members: &mut Block) -> Result<(), Failure> {
        self.step(step, members, 1.0);
        Ok(())
    }

    fn noise(&mut self, step: usize, _: usize) -> Result<&Root, Failure> {
        let model = &self.0.model;
        let terms = model.steps[self.0.schedule.path[step] as usize].noise.iter();
        let lower = terms.flat_map(|&(index, weight)| {
            model.covariances[index].iter().map(move |&(i, j, value)| (i, j, weight * value))
        });
        let mut columns = Block::root_of(model.size, &lower.collect());
        self.solve(step, &mut columns, |x| x);
        self.1.columns = columns;
        Ok(&self.1)
    }

    fn sensor(&mut self, reading: usize, _: &[f64]) -> &Sensor {
        &self.0.model.sensors[self.0.schedule.sensors[reading] as usize]
    }

    fn reads_linearly(&self) -> bool {
        true
    }
}

fn with_task<T>(
    case: &Case,
    kind: Kind,
    iterations: usize,
    work: impl FnOnce(&mut Linear, &Task) -> T,
) -> T {
    let task = Task {
        method: Method { kind, inflation: Some(1.0), iterations },
        stops: &case.schedule.stops,
        readings: &case.runs[0].readings,
        groups: &vec![0; case.model.size],
        patches: None,
        gaps: Default::default(),
        guide: &[],
        start: None,
        seed: 1,
        rounds: None,
    };
    work(&mut Linear(case, Root::default()), &task)
}

/// Also gives the means and the variances of every state.
pub fn estimates(
    dynamics: &mut dyn Dynamics,
    task: &Task,
    smoothed: bool,
) -> (Found, [Vec<f64>; 2]) {
    let size = task.groups.len();
    let mut both = [0; 2].map(|_| vec![0.0; size * task.stops.len()]);
    let wanted = Wanted { probes: &units(size), smoothed, variances: true };
    let found = approximate::stream(dynamics, task, &wanted, &mut |stop, means, variances| {
        both[0][stop * size..][..size].copy_from_slice(means);
        both[1][stop * size..][..size].copy_from_slice(variances);
    });
    (found.unwrap(), both)
}

fn assert_exact(case: &Case, kind: Kind, iterations: usize, tolerance: f64) {
    let filtered = filter(&case.model, &case.schedule, &case.runs).unwrap();
    for smoothed in [false, true] {
        let (found, [means, variances]) =
            with_task(case, kind, iterations, |linear, task| estimates(linear, task, smoothed));
        let truth = case.estimates(smoothed);
        assert_close(found.log_likelihood, truth.log_likelihood[0], tolerance);
        for (found, truth) in [
            (&means, &truth.means[0]),
            (&variances, &truth.variances),
            (&found.reading_means, &truth.reading_means[0]),
            (&found.reading_variances, &truth.reading_variances),
            (&found.innovations, &filtered.innovations[0]),
            (&found.innovation_variances, &filtered.innovation_variances),
        ] {
            assert_eq!(found.len(), truth.len());
            found.iter().zip(truth).for_each(|(&a, &b)| assert_close(a, b, tolerance));
        }
    }
}

#[test]
fn at_full_rank_they_equal_the_exact_filter_and_smoother() {
    for seed in 0..24 {
        let size = 1 + seed as usize % 11;
        let case = Case::random(seed, size, 12, seed % 5 == 0);
        assert_exact(&case, Kind::Extended, 1 + seed as usize % 2, 1e-8);
        assert_exact(&case, Kind::LowRank { rank: size }, 1, 1e-8);
    }
}

/// Without model noise, the covariance keeps the rank of the start.
fn quiet(seed: u64) -> Case {
    let mut case = Case::random(seed, 8, 10, true);
    case.model.steps.iter_mut().for_each(|step| step.noise.clear());
    case.model.sensors[0].variance = 0.05;
    case
}

#[test]
fn enough_members_equal_the_exact_filter_and_smoother() {
    for seed in 0..8 {
        assert_exact(
            &quiet(seed),
            Kind::Ensemble { members: 6 },
            1 + 2 * (seed as usize % 2),
            1e-8,
        );
    }
}

#[test]
fn truncation_loses_nothing_where_the_rank_is_low() {
    for seed in 0..8 {
        // The last two states stay exactly zero, so six columns hold everything.
        let mut case = Case::random(seed, 6, 10, false);
        case.model.size = 8;
        case.model.operators[0].extend([(6, 6, 1.0), (7, 7, 1.0)]);
        case.runs.iter_mut().for_each(|run| run.start.extend([0.0; 2]));
        assert_exact(&case, Kind::LowRank { rank: 6 }, 1, 1e-7);
        let lost = |rank| {
            let kind = Kind::LowRank { rank };
            with_task(&case, kind, 1, |linear, task| approximate::filter(linear, task))
                .unwrap()
                .lost
                .state
        };
        assert!(lost(6) < 1e-12 && lost(6) < lost(4) && lost(4) < lost(2));
    }
}

#[test]
fn draws_have_the_smoothers_moments() {
    let (case, count) = (Case::random(3, 4, 8, false), 4000);
    let draws = with_task(&case, Kind::Extended, 1, |linear, task| {
        approximate::draw(linear, task, &units(4), count, &mut Rng::seed_from_u64(0)).unwrap()
    });
    let truth = case.estimates(true);
    for (i, (mean, variance)) in truth.means[0].iter().zip(&truth.variances).enumerate() {
        let errors = || draws.iter().map(|draw| (draw[i] - mean) / variance.sqrt());
        assert!((errors().sum::<f64>() / count as f64).abs() < 0.07);
        assert_close(errors().map(|z| z * z).sum::<f64>() / count as f64, 1.0, 0.1);
    }
}
