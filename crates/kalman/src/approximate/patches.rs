//! Localisation: each small patch of states is updated from the readings near it alone.

use std::collections::{BTreeMap, BTreeSet};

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
        let bins = Bins::new(&centres, periods, 2.0 * radius);
        let near = |a: &Option<[f64; 3]>| {
            let weight = |b: &Option<[f64; 3]>| {
                let (Some(a), Some(b)) = (a, b) else { return 1.0 };
                let gaps = (0..3).map(|axis| ((a[axis] - b[axis]).abs(), periods[axis]));
                let square: f64 = gaps.map(|(gap, period)| gap.min(period - gap).powi(2)).sum();
                taper(square.sqrt() / radius)
            };
            let others = a.map_or_else(|| (0..centres.len()).collect(), |a| bins.around(a));
            let pairs = others.into_iter().map(|other| (other, weight(&centres[other])));
            pairs.filter(|pair| pair.1 > 1e-3).collect()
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

/// Places in boxes at least `reach` wide, so that those within it lie in adjacent ones.
struct Bins {
    /// Along each axis: a box's width, and how many go round. That is endless if it does not wrap.
    axes: [(f64, i64); 3],
    contents: BTreeMap<Option<[i64; 3]>, Vec<usize>>,
}

impl Bins {
    fn new(places: &[Option<[f64; 3]>], periods: [f64; 3], reach: f64) -> Self {
        let axes = periods.map(|period| {
            let count = (period / reach).floor().max(1.0);
            (if period.is_finite() { period / count } else { reach }, count as i64)
        });
        let mut bins = Self { axes, contents: BTreeMap::new() };
        for (index, place) in places.iter().enumerate() {
            let key = place.map(|place| bins.key(place, [0; 3]));
            bins.contents.entry(key).or_default().push(index);
        }
        bins
    }

    fn key(&self, place: [f64; 3], shift: [i64; 3]) -> [i64; 3] {
        [0, 1, 2].map(|axis| {
            let (width, count) = self.axes[axis];
            ((place[axis] / width).floor() as i64).saturating_add(shift[axis]).rem_euclid(count)
        })
    }

    /// Those that may be within reach, and those with no place, ascending.
    fn around(&self, place: [f64; 3]) -> Vec<usize> {
        let shifts = (0..27).map(|code| [code % 3 - 1, code / 3 % 3 - 1, code / 9 - 1]);
        let keys = BTreeSet::from_iter(shifts.map(|by| Some(self.key(place, by))).chain([None]));
        let mut found =
            Vec::from_iter(keys.iter().flat_map(|key| self.contents.get(key)).flatten().copied());
        found.sort_unstable();
        found
    }
}

fn taper(r: f64) -> f64 {
    match r {
        ..=1.0 => 1.0 + r * r * (-5.0 / 3.0 + r * (5.0 / 8.0 + r * (0.5 - r / 4.0))),
        ..2.0 => (2.0 - r).powi(4) * (r * r + 2.0 * r - 0.5) / (12.0 * r),
        _ => 0.0,
    }
}

#[test]
fn every_patch_within_reach_is_near() {
    // So sparse that each state is a patch, on a cylinder about the origin.
    let place = |i: i32| [f64::from(i % 19 - 9), f64::from(i / 19 - 5), 0.0];
    let places = Vec::from_iter((0..19 * 11).map(place));
    let states = Vec::from_iter(places.iter().copied().map(Some).chain([None]));
    for radius in [0.4, 1.7, 3.9] {
        let patches = Patches::new(&states, [19.0, f64::INFINITY, f64::INFINITY], radius);
        for (a, &patch) in places.iter().zip(&patches.owners) {
            let distance = |b: &&[f64; 3]| {
                (a[0] - b[0]).abs().min(19.0 - (a[0] - b[0]).abs()).hypot(a[1] - b[1])
            };
            let within = places.iter().filter(|b| taper(distance(b) / radius) > 1e-3);
            assert_eq!(patches.near[patch].len(), within.count() + 1);
        }
    }
}
