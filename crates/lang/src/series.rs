//! A known input: values joined by straight lines and level beyond their ends, for each run.

#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub struct Series {
    pub name: String,
    /// (place, value), ascending and never empty. A single list serves every run.
    knots: Vec<Vec<(f64, f64)>>,
}

impl Series {
    /// `None` if a run has no value. Values at one place are averaged.
    pub fn new(name: String, mut runs: Vec<Vec<(f64, f64)>>) -> Option<Self> {
        for knots in &mut runs {
            knots.retain(|(place, value)| place.is_finite() && value.is_finite());
            knots.sort_by(|a, b| a.0.total_cmp(&b.0));
            let mean = |same: &[(f64, f64)]| {
                (same[0].0, same.iter().map(|knot| knot.1).sum::<f64>() / same.len() as f64)
            };
            *knots = knots.chunk_by(|a, b| a.0 == b.0).map(mean).collect();
        }
        let complete = !runs.is_empty() && runs.iter().all(|knots| !knots.is_empty());
        complete.then_some(Self { name, knots: runs })
    }

    pub fn runs(&self) -> usize {
        self.knots.len()
    }

    pub fn knots(&self, run: usize) -> &[(f64, f64)] {
        &self.knots[run.min(self.runs() - 1)]
    }

    /// A number that tells it from other series.
    pub(crate) fn digest(&self) -> f64 {
        let knots = self.knots.iter().flatten();
        knots.fold(0.0, |digest, (place, value)| (digest + place.asinh()).sin() + value.asinh())
    }

    fn around(&self, run: usize, place: f64) -> [(f64, f64); 2] {
        let knots = self.knots(run);
        let after = knots.partition_point(|knot| knot.0 <= place);
        [knots[after.saturating_sub(1)], knots[after.min(knots.len() - 1)]]
    }

    pub fn value(&self, run: usize, place: f64) -> f64 {
        match self.around(run, place) {
            [a, b] if a.0 == b.0 => a.1,
            [a, b] => a.1 + (place - a.0) / (b.0 - a.0) * (b.1 - a.1),
        }
    }

    pub(crate) fn slope(&self, run: usize, place: f64) -> f64 {
        match self.around(run, place) {
            [a, b] if a.0 == b.0 => 0.0,
            [a, b] => (b.1 - a.1) / (b.0 - a.0),
        }
    }
}
