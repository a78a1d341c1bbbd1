//! Across a gap in the readings a cloud may grow until the dynamics bend over it, and then no
//! tangent gives its spread. It is carried through such a gap by members, each on a path of its own.

use std::ops::Range;

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use super::block::{Block, dot};
use super::forecast::{sample, scatter};
use super::link::Link;
use super::narrow::{leading, relative_size, spanned};
use super::sweep::{Stream, Sweep};
use super::{Cloud, Failure, shadow};

/// Paths that are this much closer together follow the tangent.
const CLOSE: f64 = 1e-3;

/// Where a tangent filter may use members.
#[derive(Clone, Copy, Default)]
pub struct Gaps<'a> {
    /// The stops of each, ascending. Only its last may have readings.
    pub stops: &'a [Range<usize>],
    /// Raised where the root has as many columns.
    pub members: usize,
    /// A tangent is given up once paths miss it by this share of their spread.
    pub bend: f64,
    /// What members gave in an earlier pass, by stop. They follow a small change to the model too
    /// roughly for a derivative, so these stand in for them.
    pub crossed: Option<&'a [Crossing]>,
}

/// The last stop of a gap, and the forecast for it.
pub type Crossing = (usize, Cloud);

#[derive(Clone, Debug)]
pub struct Swarm {
    members: Block,
    /// Those that reach the end of the gap. The others blow up, or leave the equations' domain.
    alive: Vec<usize>,
    /// The last stop's z, by living member.
    coefficients: Block,
    /// The stop after its last.
    end: usize,
}

impl Gaps<'_> {
    pub(super) fn forecast(&self, stop: usize) -> Option<&Cloud> {
        let crossed = self.crossed?;
        crossed.binary_search_by_key(&stop, |own| own.0).ok().map(|index| &crossed[index].1)
    }
}

impl Sweep<'_> {
    /// The members that carry the cloud, if a gap that needs them begins with this stop.
    pub fn launch(&mut self, stop: usize, cloud: &Cloud) -> Option<Swarm> {
        let Gaps { stops, members, crossed: None, .. } = self.task.gaps else { return None };
        let gap = stops[stops.binary_search_by_key(&stop, |gap| gap.start).ok()?].clone();
        let count = members.max(cloud.root.width + 2);
        if self.is_straight(gap.clone(), cloud, (count / 32).clamp(4, 32)) == Ok(true) {
            return None;
        }
        let white = sample(
            &Block::identity(cloud.root.width),
            count,
            &mut self.random(stop, Stream::SwarmStart),
        );
        let mut members = cloud.root.times(white.view());
        scatter(&cloud.mean, &mut members, 1.0);
        let mut trial = members.clone();
        gap.clone().try_for_each(|stop| self.shake(stop, &mut trial, 1.0)).ok()?;
        let is_alive = |&j: &usize| (0..trial.rows).all(|i| trial.row(i)[j].abs() < 1e100);
        let alive = Vec::from_iter((0..count).filter(is_alive));
        let coefficients = white.columns(&alive);
        (2 * alive.len() > count).then_some(Swarm { members, alive, coefficients, end: gap.end })
    }

    /// Whether a few paths stay where the same paths, drawn much closer in, say that they should.
    fn is_straight(
        &mut self,
        gap: Range<usize>,
        cloud: &Cloud,
        count: usize,
    ) -> Result<bool, Failure> {
        let drawn = sample(&cloud.root, count, &mut self.random(gap.start, Stream::SwarmStart));
        let mut paths = [(count, 1.0), (count, CLOSE), (1, 0.0)].map(|(count, scale)| {
            let mut members = drawn.resized(count);
            scatter(&cloud.mean, &mut members, scale);
            (members, scale)
        });
        for stop in gap {
            paths.iter_mut().try_for_each(|(members, scale)| self.shake(stop, members, *scale))?;
            let [far, near, centre] = paths.each_ref().map(|own| &own.0);
            let squares = |i: usize| {
                let centre = centre.row(i)[0];
                let pairs = far.row(i).iter().zip(near.row(i));
                pairs.fold([0.0; 2], |[misses, spread], (far, near)| {
                    let (along, rounding) = ((near - centre) / CLOSE, 1e-5 * centre);
                    let miss = far - centre - along;
                    [misses + miss * miss, spread + along * along + rounding * rounding]
                })
            };
            if relative_size(self.task.groups, squares) > self.task.gaps.bend {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Takes members to a stop, with their noise times `scale`. The same stop gives the same draws.
    fn shake(&mut self, stop: usize, members: &mut Block, scale: f64) -> Result<(), Failure> {
        let rng = &mut self.random(stop, Stream::SwarmNoise);
        let normal = &mut normals(rng, scale);
        self.task.steps(stop).try_for_each(|step| self.dynamics.shake(step, members, normal))
    }

    /// Gives the cloud the members' moments at this stop, and regresses the last stop's z on its own.
    pub fn carry_swarm(
        &mut self,
        stop: usize,
        mut swarm: Swarm,
        cloud: &mut Cloud,
        mut link: Option<&mut Link>,
    ) -> Result<(), Failure> {
        let Cloud { mean, root, shadows, .. } = cloud;
        self.shake(stop, &mut swarm.members, 1.0)?;
        *root = swarm.members.columns(&swarm.alive);
        *mean = root.centre();
        root.scale((root.width as f64 - 1.0).sqrt().recip());
        if !dot(&root.data, &root.data).is_finite() {
            return Err(Failure);
        }
        let (mut onto, rank) = (spanned(root), self.task.method.kind.width(root.rows));
        if root.width > rank {
            let (kept, _) = leading(root, None, self.task.groups, (rank, 0.0))?;
            root.transform(&kept, &mut self.spare);
            onto = onto.times(kept.view());
        }
        (*root, onto) = (shadow::blank(root, *shadows), shadow::blank(&onto, *shadows));
        if let Some(link) = &mut link {
            link.regress(swarm.coefficients.times(onto.view()));
        }
        swarm.coefficients = Block::of(onto.view().transpose());
        if stop + 1 < swarm.end {
            cloud.swarm = Some(swarm);
        } else if link.is_none() {
            self.found.crossed.push((stop, cloud.clone()));
        }
        Ok(())
    }
}

pub fn normals(rng: &mut impl Rng, scale: f64) -> impl FnMut() -> f64 {
    move || scale * rng.sample::<f64, _>(StandardNormal)
}
