//! The linear-Gaussian model, with a state x of `size` numbers:
//!
//! ```text
//! start:    x ~ N(run.start, start)
//! a step:   L x' = R x + loads · inputs + e,    e ~ N(0, G)
//! a stop:   y = probe · x + offset + v,         v ~ N(0, variance),  for each sensor read there
//! ```
//!
//! L, R and G are weighted sums of shared matrices, so a record with a thousand different step
//! lengths still holds two operators, and the gradient comes back for those two.
//!
//! The types are generic over their numbers so that a caller can build a model of formulas, `map`
//! it to values, and pair the formulas with a gradient of the same shape through `numbers`.

/// The entries (row, column, value) of a matrix. Entries at one place add up.
pub type Sparse<T = f64> = Vec<(usize, usize, T)>;

/// The entries (index, value) of a vector. Entries at one place add up.
pub type Probe<T = f64> = Vec<(usize, T)>;

/// A weighted sum of shared matrices, as (index, weight).
pub type Blend = Vec<(usize, f64)>;

#[derive(Clone, Debug, Default)]
pub struct Model<T = f64> {
    pub size: usize,
    /// Lower triangle of the covariance before the first step. It may be singular.
    pub start: Sparse<T>,
    /// Work grows with their bandwidth, so number the states to keep it small.
    pub operators: Vec<Sparse<T>>,
    /// Lower triangles. They may be singular.
    pub covariances: Vec<Sparse<T>>,
    /// The direction in which each input pushes.
    pub loads: Vec<Probe<T>>,
    pub sensors: Vec<Sensor<T>>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, Default)]
pub struct Sensor<T = f64> {
    pub probe: Probe<T>,
    pub offset: T,
    /// Zero is an exact reading. With infinity the reading is predicted but not used.
    pub variance: T,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Step {
    /// L, from `operators`. Empty means the identity.
    pub left: Blend,
    /// R, from `operators`. Empty means zero.
    pub right: Blend,
    /// G, from `covariances`. Empty means zero.
    pub noise: Blend,
}

/// The steps taken and the sensors read. Runs on one schedule share one covariance recursion.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Schedule {
    /// The steps in order, as indices into `Model::steps`.
    pub path: Vec<u32>,
    /// The sensor of each reading in order, as indices into `Model::sensors`.
    pub sensors: Vec<u32>,
    pub stops: Vec<Stop>,
}

/// A time at which sensors are read, if any, and at which estimates are returned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stop {
    /// How many steps of the path lie before this stop.
    pub steps: usize,
    /// How many readings have been made up to and including this stop.
    pub readings: usize,
}

/// What differs between runs on one schedule.
#[derive(Clone, Debug, Default)]
pub struct Run<T = f64> {
    pub start: Vec<T>,
    /// Shaped step of the path by load.
    pub inputs: Vec<T>,
    /// One for each entry of `Schedule::sensors`.
    pub readings: Vec<f64>,
}

impl<T> Model<T> {
    /// The same model with each number converted, in the order of `numbers`.
    pub fn map<U>(&self, mut convert: impl FnMut(&T) -> U) -> Model<U> {
        fn sparse<T, U>(matrix: &Sparse<T>, convert: &mut impl FnMut(&T) -> U) -> Sparse<U> {
            matrix.iter().map(|(i, j, value)| (*i, *j, convert(value))).collect()
        }
        fn probe<T, U>(vector: &Probe<T>, convert: &mut impl FnMut(&T) -> U) -> Probe<U> {
            vector.iter().map(|(i, value)| (*i, convert(value))).collect()
        }
        let convert = &mut convert;
        Model {
            size: self.size,
            start: sparse(&self.start, convert),
            operators: self.operators.iter().map(|m| sparse(m, convert)).collect(),
            covariances: self.covariances.iter().map(|m| sparse(m, convert)).collect(),
            loads: self.loads.iter().map(|v| probe(v, convert)).collect(),
            sensors: (self.sensors.iter())
                .map(|sensor| Sensor {
                    probe: probe(&sensor.probe, convert),
                    offset: convert(&sensor.offset),
                    variance: convert(&sensor.variance),
                })
                .collect(),
            steps: self.steps.clone(),
        }
    }

    /// Every number that has a gradient.
    pub fn numbers(&self) -> impl Iterator<Item = &T> {
        let matrices = [&self.start].into_iter().chain(&self.operators).chain(&self.covariances);
        let sensors = self.sensors.iter().flat_map(|sensor| {
            let weights = sensor.probe.iter().map(|entry| &entry.1);
            weights.chain([&sensor.offset, &sensor.variance])
        });
        (matrices.flatten().map(|entry| &entry.2))
            .chain(self.loads.iter().flatten().map(|entry| &entry.1))
            .chain(sensors)
    }
}

impl<T> Run<T> {
    /// The same run with its start and inputs converted, in the order of `numbers`.
    pub fn map<U>(&self, mut convert: impl FnMut(&T) -> U) -> Run<U> {
        Run {
            start: self.start.iter().map(&mut convert).collect(),
            inputs: self.inputs.iter().map(&mut convert).collect(),
            readings: self.readings.clone(),
        }
    }

    /// The start, then the inputs.
    pub fn numbers(&self) -> impl Iterator<Item = &T> {
        self.start.iter().chain(&self.inputs)
    }
}
