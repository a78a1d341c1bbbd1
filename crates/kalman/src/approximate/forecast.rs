//! From one stop to the next: a root by the tangent, or an ensemble member by member.

use faer::linalg::solvers::DenseSolveCore;
use rand::Rng;

use super::block::{Block, add, dot};
use super::link::Link;
use super::narrow::{compact, leading};
use super::swarm::normals;
use super::sweep::{Stream, Sweep};
use super::{Cloud, Failure, shadow};

/// The last stop's coefficients as the next stop's readings have them, from an earlier try.
#[derive(Default)]
pub struct Guess {
    pub mean: Vec<f64>,
    /// A root of their covariance. Ensembles alone use it.
    pub root: Block,
    /// The state at the next stop, if the last step is to be linearised there.
    pub end: Option<Vec<f64>>,
}

impl Sweep<'_> {
    /// Moves the cloud along the tangent at the guess, or else at its own mean. A guess needs the
    /// link, whose gain holds the tangent's effect on it.
    pub fn carry_root(
        &mut self,
        stop: usize,
        Cloud { mean, root, shadows, .. }: &mut Cloud,
        guess: Option<&Guess>,
        mut link: Option<&mut Link>,
    ) -> Result<(), Failure> {
        let (size, kind) = (self.task.size(), self.task.method.kind);
        guess.iter().for_each(|guess| root.push(1.0, &guess.mean, mean));
        let (mut narrow, sketched) = (root.width, self.dynamics.shadows());
        let rng = &mut self.random(stop, Stream::ForecastShadows);
        for step in self.task.steps(stop) {
            // Every column costs a solve in each step, and narrowing costs about as much as a few.
            if root.width > 2 * narrow.max(4) {
                self.narrow((root, *shadows), None, link.as_deref_mut(), rng)?;
                narrow = root.width;
            }
            let is_last = step + 1 == self.task.stops[stop].steps;
            match guess.and_then(|guess| guess.end.as_ref()).filter(|_| is_last) {
                Some(end) => self.dynamics.linearise_at(step, end, mean, root)?,
                None => self.dynamics.linearise(step, mean, root)?,
            }
            let noise = self.dynamics.noise(step, kind.sources(size))?;
            self.found.lost.noise = self.found.lost.noise.max(noise.lost);
            if noise.columns.width > 0 {
                shadow::absorb(root, sketched.min(*shadows), &noise.columns, rng);
                root.append(&noise.columns, noise.columns.width - sketched, &mut self.spare);
                link.iter_mut().for_each(|link| link.gain = link.gain.resized(root.width));
            }
        }
        if kind.width(size) == size && root.width > narrow.min(size) {
            compact(root, link.as_deref_mut());
        }
        if let Some((guess, link)) = guess.zip(link) {
            root.push(-1.0, &link.gain.pull(&guess.mean), mean);
        }
        Ok(())
    }

    /// root ← root · transform, with no more columns than the method keeps. The link has already
    /// followed the transform.
    pub fn narrow(
        &mut self,
        (root, shadows): (&mut Block, usize),
        transform: Option<&Block>,
        link: Option<&mut Link>,
        rng: &mut impl Rng,
    ) -> Result<(), Failure> {
        let rank = self.task.method.kind.width(root.rows);
        if rank < root.rows && (root.width > rank + shadows || transform.is_none()) {
            let others = (shadows > 0).then(|| {
                let all = Block::identity(root.width);
                transform.unwrap_or(&all).columns(&Vec::from_iter(shadows..root.width))
            });
            let (kept, lost) =
                leading(root, others.as_ref().or(transform), self.task.groups, (rank, 0.0))?;
            self.found.lost.state = self.found.lost.state.max(lost);
            let [onto, sketched] = shadow::narrowing(&kept, shadows, rng);
            link.into_iter().for_each(|link| link.project(&onto));
            let both = transform.map(|transform| transform.times(sketched.view()));
            root.transform(both.as_ref().unwrap_or(&sketched), &mut self.spare);
        } else if let Some(transform) = transform {
            root.transform(transform, &mut self.spare);
        } else {
            compact(root, link);
        }
        Ok(())
    }

    /// Keeps later readings from reaching back through chance likenesses in the members' noise. With
    /// members to spare, the link keeps only what the forecast spans, as in Rauch, Tung and
    /// Striebel's smoother. Without, it is weakened by the noise's share.
    pub fn loosen(&self, link: &mut Link, forecast: &Block, share: f64) -> Result<(), Failure> {
        let (span, lost) = leading(forecast, None, self.task.groups, (forecast.width / 2, 1e-4))?;
        if lost < 0.01 && self.task.patches.is_none() {
            link.project(&span);
            link.gain = link.gain.times(span.view().transpose());
        } else {
            link.fade(share);
        }
        Ok(())
    }

    /// Takes members through a step without noise. Gives the root of what that would have added.
    fn step_members(
        &mut self,
        step: usize,
        members: &mut Block,
        rng: &mut impl Rng,
    ) -> Result<Option<Block>, Failure> {
        let shaken = self.dynamics.noise_varies().then(|| members.clone());
        self.dynamics.advance(step, members)?;
        if let Some(mut shaken) = shaken {
            self.dynamics.shake(step, &mut shaken, &mut normals(rng, 1.0))?;
            add(&mut shaken.data, -1.0, &members.data);
            shaken.scale(1.0 / reach(members.width));
            return Ok(Some(shaken));
        }
        let noise = self.dynamics.noise(step, self.task.method.kind.sources(members.rows))?;
        self.found.lost.noise = self.found.lost.noise.max(noise.lost);
        Ok((noise.columns.width > 0).then(|| sample(&noise.columns, members.width, rng)))
    }

    /// Moves the members, drawn about the guess if there is one, and regresses them on the last
    /// stop's coefficients. Gives the correlation that the noise leaves between the two stops.
    pub fn carry_members(
        &mut self,
        stop: usize,
        Cloud { mean, root, .. }: &mut Cloud,
        guess: Option<&Guess>,
        rng: &mut impl Rng,
    ) -> Result<f64, Failure> {
        let (members, steps) = (root.width, self.task.steps(stop));
        let reach = reach(members);
        if let Some(guess) = guess {
            root.push(1.0, &guess.mean, mean);
            root.transform(&guess.root, &mut self.spare);
        }
        scatter(mean, root, 1.0);
        // The regression would stretch the noise, so an iterated filter adds it afterwards.
        let (is_iterated, mut shaken) = (self.task.method.iterations > 1, None::<Block>);
        for step in steps {
            if let Some(drawn) = self.step_members(step, root, rng)? {
                add(&mut root.data, if is_iterated { 0.0 } else { reach }, &drawn.data);
                let sum = shaken.get_or_insert_with(|| Block::zeros(root.rows, members));
                add(&mut sum.data, 1.0, &drawn.data);
            }
        }
        *mean = root.centre();
        root.scale(1.0 / reach);
        if let Some(guess) = guess {
            let inverse = guess.root.view().partial_piv_lu().inverse();
            root.transform(&Block::of(inverse.as_ref()), &mut self.spare);
            root.push(-1.0, &guess.mean, mean);
        }
        let Some(shaken) = shaken else { return Ok(1.0) };
        add(&mut root.data, f64::from(is_iterated), &shaken.data);
        let pairs =
            shaken.variances().into_iter().zip(root.variances()).filter(|pair| pair.1 > 0.0);
        let shares = Vec::from_iter(pairs.map(|(noise, all)| (noise / all).min(1.0)));
        Ok((1.0 - shares.iter().sum::<f64>() / shares.len().max(1) as f64).sqrt())
    }
}

/// A member lies this many times its column from the mean.
fn reach(members: usize) -> f64 {
    (members as f64 - 1.0).sqrt()
}

/// Turns an ensemble's root into its members, `scale` times as far from the mean.
pub fn scatter(mean: &[f64], root: &mut Block, scale: f64) {
    let reach = scale * reach(root.width);
    for (i, mean) in mean.iter().enumerate() {
        root.row_mut(i).iter_mut().for_each(|value| *value = mean + reach * *value);
    }
}

/// The root of an ensemble that is drawn from a root. It has no error in its mean, and none in its
/// covariance if there are more members than columns.
pub fn sample(root: &Block, members: usize, rng: &mut impl Rng) -> Block {
    let mut white = Block::normal(root.width, members, rng);
    white.centre();
    for i in 0..white.rows {
        let (earlier, rest) = white.data.split_at_mut(i * members);
        let own = &mut rest[..members];
        for other in earlier.chunks_exact(members).filter(|_| root.width < members) {
            add(own, -dot(own, other), other);
        }
        let length = dot(own, own).sqrt();
        own.iter_mut().for_each(|value| *value /= length);
    }
    root.times(white.view())
}
