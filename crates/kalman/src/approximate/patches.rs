//! Localisation: each small patch of states is updated from the readings near it alone.

use std::collections::BTreeMap;

#[derive(Clone, Debug)]
pub struct Patches {
    /// The patch of each state.
    owners: Vec<usize>,
    pub(super) states: Vec<Vec<usize>>,
    /// For each patch, those whose readings count there, with their weights.
    pub(super) near: Vec<Vec<(usize, f64)>>,
}

impl Patches {
    /// A reading's weight falls as Gaspari and Cohn's function, to 0.21 at `radius` and to zero at
    /// twice that. `periods` are infinite along axes that do not wrap. A state with no place
    /// is near everything.
    pub fn new(places: &[Option<[f64; 3]>], periods: [f64; 3], radius: f64) -> Self {
        /// Along a radius.
        const PATCHES: f64 = 4.0;
        let mut cells = BTreeMap::<_, Vec<usize>>::new();
        for (state, place) in places.iter().enumerate() {
            let cell = place.map(|place| place.map(|x| (x * PATCHES / radius).floor() as i64));
            cells.entry(cell).or_default().push(state);
        }
        let (states, mut owners) = (Vec::from_iter(cells.into_values()), vec![0; places.len()]);
        for (patch, own) in states.iter().enumerate() {
            own.iter().for_each(|&state| owners[state] = patch);
        }
        let centre = |own: &Vec<usize>| {
            let sum = |axis: usize| {
                own.iter().flat_map(|&i| places[i]).map(|place| place[axis]).sum::<f64>()
            };
            places[own[0]].map(|_| [0, 1, 2].map(|axis| sum(axis) / own.len() as f64))
        };
        let centres = Vec::from_iter(states.iter().map(centre));
        let near = |a: &Option<[f64; 3]>| {
            let weight = |b: &Option<[f64; 3]>| {
                let (Some(a), Some(b)) = (a, b) else { return 1.0 };
                let gaps = (0..3).map(|axis| ((a[axis] - b[axis]).abs(), periods[axis]));
                let square: f64 = gaps.map(|(gap, period)| gap.min(period - gap).powi(2)).sum();
                taper(square.sqrt() / radius)
            };
            centres.iter().map(weight).enumerate().filter(|pair| pair.1 > 1e-3).collect()
        };
        Self { owners, states, near: centres.iter().map(near).collect() }
    }

    pub(super) fn len(&self) -> usize {
        self.states.len()
    }

    /// The patch of the state that weighs most in a probe.
    pub(super) fn home(&self, probe: &[(usize, f64)]) -> usize {
        let heaviest = probe.iter().max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()));
        heaviest.map_or(0, |entry| self.owners[entry.0])
    }
}

fn taper(r: f64) -> f64 {
    match r {
        ..=1.0 => 1.0 + r * r * (-5.0 / 3.0 + r * (5.0 / 8.0 + r * (0.5 - r / 4.0))),
        ..2.0 => (2.0 - r).powi(4) * (r * r + 2.0 * r - 0.5) / (12.0 * r),
        _ => 0.0,
    }
}
