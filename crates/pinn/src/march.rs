//! Solving with no readings. Small networks find the solution, a stretch of time at a go if they
//! cannot find all of it at once, and are then widened for as long as that is worth its cost.

use latentfem_lang::schema::Neural;
use latentfem_lang::{Expr, Symbol};

use crate::Random;
use crate::descent::{Budget, FEWEST_ITERATIONS, Loss, Stop, squares};
use crate::error::Result;
use crate::goal::{Goal, Source, Target};
use crate::journal::Trainer;
use crate::net::{Frame, Net};
use crate::points::Region;
use crate::pulses::Pulse;
use crate::scales::{mean, root_mean_square};
use crate::statement::Statement;
use crate::term::{Term, output};

/// Of the hidden layers, in turn.
const WIDTHS: [usize; 5] = [8, 12, 17, 24, 32];
/// In operations: a minute or two on two cores.
const BUDGET: f64 = 2.5e12;
const MOST_WINDOWS: f64 = 64.0;
/// A residual, over the size of the terms, that leaves an equation unsolved.
pub const UNSOLVED: f64 = 0.03;

/// The hidden layers to try in turn.
pub(crate) fn ladder(settings: &Neural, frame: &Frame) -> Vec<Vec<usize>> {
    let depth = if frame.variables.len() > 1 { 4 } else { 3 };
    // Each output and each few latents need some neurons of their own.
    let more = (frame.levels.len().saturating_sub(1) * 2 + frame.latents / 3).min(16);
    match &settings.hidden {
        _ if frame.levels.is_empty() => vec![vec![1]],
        Some(hidden) => vec![hidden.iter().map(|width| width.0).collect()],
        None => WIDTHS.iter().map(|width| vec![width + more; depth]).collect(),
    }
}

impl Statement<'_> {
    /// The conditions, each over its typical size and times `weight`. With a network for the time
    /// before, its last state replaces the start.
    pub fn goals<'a>(
        &self,
        net: &Net,
        weight: f64,
        before: Option<&'a Net>,
        settings: &Neural,
        random: &mut Random,
    ) -> Vec<Goal<'a>> {
        let (frame, start) = (&net.frame, Region::start(&net.frame));
        let stated = self.conditions.iter().filter(|own| before.is_none() || own.region != start);
        let mut formulas: Vec<_> =
            stated.map(|own| (own.formula.clone(), own.region, own.slack.as_ref(), None)).collect();
        for (index, net) in (0..frame.levels.len()).filter_map(|index| Some((index, before?))) {
            for formula in (0..self.order(self.conditions.iter(), index, frame.axes))
                .map(|order| output(index, order))
            {
                let target = Target { net, term: Term::new(&formula, &net.frame) };
                formulas.push((formula, start, None, Some(target.into())));
            }
        }
        let inside = formulas.iter().filter(|own| own.1 == Region::Inside).count().max(1);
        let sides = (formulas.len() - inside.min(formulas.len())).max(3);
        let all = 2 * net.parameters.len();
        let all = if frame.variables.len() + frame.latents == 1 { all / 2 } else { all };
        let goal = |(formula, region, slack, target): (Expr, Region, Option<&Expr>, _)| {
            let term = Term::new(&formula, frame);
            let (rows, emphasis) = match region {
                Region::Inside => {
                    let rows = settings.collocation.map_or(all / inside, |count| count.0);
                    (rows, settings.physics_weight.map_or(1.0, |weight| weight.0.sqrt()))
                }
                _ => (all * 3 / 8 / sides, 10.0),
            };
            let mut weight = weight * emphasis / term.size(net, region, random);
            if let Some(slack) = slack {
                let sds = net.values(slack, &region.draw(frame, 64, random));
                weight = weight.min(1.0 / root_mean_square(&sds));
            }
            Goal { term, source: Source::Region { region, weight, rows: rows.max(32), target } }
        };
        formulas.into_iter().map(goal).collect()
    }

    /// The worst of the equations' residuals on fresh points, over the size of their terms.
    pub fn residual(&self, nets: &[Net]) -> f64 {
        let (random, mut worst) = (&mut rand::SeedableRng::seed_from_u64(0), 0.0f64);
        for net in nets {
            for own in self.conditions.iter().filter(|own| own.region == Region::Inside) {
                let (term, points) = (
                    Term::new(&own.formula, &net.frame),
                    own.region.draw(&net.frame, 8192, random),
                );
                let (size, columns) = (term.size_at(net, &points), term.linearise(net, &points));
                let values = Vec::from_iter(
                    columns[0].iter().map(|&value| if value.is_finite() { value } else { size }),
                );
                // A brief source that was missed is small on average, but it all adds up in the field.
                let slopes =
                    Vec::from_iter(columns[1..].iter().map(|column| root_mean_square(column)));
                let drift = 3.0 * mean(&values).abs() / squares(&slopes).sqrt();
                worst =
                    worst.max(mean(&Vec::from_iter(values.iter().map(|value| value.abs()))) / size);
                worst = worst.max(if net.frame.time().is_some() && drift.is_finite() {
                    drift
                } else {
                    0.0
                });
            }
        }
        worst
    }

    /// The times at which a formula jumps, or a pulse begins or ends, ascending.
    fn breaks(&self, frame: &Frame) -> Vec<f64> {
        let arguments = self.conditions.iter().flat_map(|own| own.formula.jumps());
        let root = |own: &Expr| {
            Some(-own.at(Symbol::Time, 0.0).number()? / own.derivative(Symbol::Time).number()?)
        };
        let mut times = Vec::from_iter(arguments.filter_map(root).filter(|time| time.is_finite()));
        for Pulse { ends: [from, to], .. } in self.pulses(frame, frame.axes) {
            if !times.iter().any(|time| (from..=to).contains(time)) {
                times.extend([from, to]);
            }
        }
        times.sort_by(f64::total_cmp);
        times.truncate(MOST_WINDOWS as usize);
        times
    }
}

/// What solving has come to.
pub(crate) struct Marched {
    /// One for each stretch of time.
    pub nets: Vec<Net>,
    /// The relative change in the fields at the last widening.
    pub change: Option<f64>,
}

struct March<'a, 'b> {
    trainer: &'a mut Trainer<'b>,
    statement: &'a Statement<'a>,
    settings: &'a Neural,
    ladder: Vec<Vec<usize>>,
    random: Random,
}

impl March<'_, '_> {
    /// The root of the loss that it reaches.
    fn train(&mut self, net: &mut Net, before: Option<&Net>, stop: Stop) -> Result<(f64, usize)> {
        let goals = self.statement.goals(net, 1.0, before, self.settings, &mut self.random);
        let (loss, iterations) =
            self.trainer.descend(&Loss { goals, priors: vec![] }, net, stop)?;
        Ok((loss.sqrt(), iterations))
    }

    /// A rough solution by the smallest network.
    fn probe(&mut self, frame: Frame, before: Option<&Net>) -> Result<(Net, f64)> {
        let stop = Stop { iterations: 200, loss: 1e-8, gain: 0.2, patience: 15, noise: None };
        let unknowns = vec![0.0; self.statement.priors.len()];
        let mut net = Net::new(frame, &self.ladder[0], &unknowns, &mut self.random);
        let mut error = self.train(&mut net, before, stop)?.0;
        for _ in 0..2 {
            let Some(levels) = net.better_levels(1e-3, &mut self.random) else { break };
            net.relevel(levels);
            error = self.train(&mut net, before, stop)?.0;
        }
        Ok((net, error))
    }

    /// How far a network is from one with a shorter span. What they make of the same start shows
    /// how closely they could agree, and is allowed for.
    fn discord(&mut self, shorter: &Net, net: &Net) -> f64 {
        let [inside, noise] = [Region::Inside, Region::start(&net.frame)]
            .map(|region| difference(shorter, net, region, &mut self.random));
        inside - 2.0 * noise
    }

    /// Rough solutions that cover the span of time.
    fn explore(&mut self, frame: &Frame) -> Result<Vec<Net>> {
        let statement = self.statement;
        let has_start = statement.conditions.iter().any(|own| own.region == Region::start(frame));
        let Some(span) = frame.time().filter(|_| has_start) else {
            return Ok(vec![self.probe(frame.clone(), None)?.0]);
        };
        let (mut nets, mut from, mut length) = (Vec::<Net>::new(), span.low, span.high - span.low);
        let breaks = statement.breaks(frame);
        while from < span.high {
            let end = breaks
                .iter()
                .find(|&&time| time > from + 1e-9 * span.half())
                .map_or(span.high, |time| time.min(span.high));
            let until = if from + 1.3 * length > end { end } else { from + length };
            let frame = nets.last().map_or(frame, |net| &net.frame);
            let (mut net, mut error) = self.probe(frame.during([from, until]), nets.last())?;
            let planned = length;
            length = 2.0 * (until - from);
            // A network that has lost its way disagrees with one that has half as far to go.
            let mut outset = None;
            while error > 1e-3 && length > 4.0 * span.half() / MOST_WINDOWS {
                let (shorter, own) =
                    self.probe(frame.during([from, from + length / 4.0]), nets.last())?;
                if self.discord(&shorter, &net) < 0.01 && error < 0.03f64.max(2.0 * own) {
                    // Both may have leapt from the start to an unstable rest, which costs little.
                    if outset.is_none() {
                        let brief = [from, from + 2.0 * span.half() / MOST_WINDOWS];
                        outset = Some(self.probe(frame.during(brief), nets.last())?.0);
                    }
                    if outset.as_ref().is_some_and(|outset| self.discord(outset, &net) < 0.1) {
                        break;
                    }
                }
                (net, error, length) = (shorter, own, length / 2.0);
            }
            from = net.frame.variables[frame.axes].high;
            if from == end {
                length = length.max(planned);
            }
            nets.push(net);
        }
        Ok(nets)
    }
}

/// The largest difference between two networks' outputs, in the mean square over the first's region.
pub(crate) fn difference(a: &Net, b: &Net, region: Region, random: &mut Random) -> f64 {
    let points = region.draw(&a.frame, 8192, random);
    let one = |(index, level): (usize, &crate::net::Level)| {
        let [a, b] = [a, b].map(|net| net.values(&output(index, 0), &points));
        root_mean_square(&Vec::from_iter(a.iter().zip(b).map(|(a, b)| a - b))) / level.scale
    };
    a.frame.levels.iter().enumerate().map(one).fold(0.0, f64::max)
}

impl March<'_, '_> {
    /// Widens the networks, and gives them the statement's latents.
    fn refine(&mut self, mut nets: Vec<Net>) -> Result<Marched> {
        let (latents, ladder) = (self.statement.frame.latents, self.ladder.clone());
        // Draws hide an error that a single solution would show.
        let tolerance: f64 = if latents > 0 { 3e-4 } else { 1e-6 };
        let (mut budget, mut change) = (Budget::new(BUDGET), None);
        let mut last = f64::INFINITY;
        for (rung, hidden) in ladder[usize::from(ladder.len() > 1)..].iter().enumerate() {
            let is_alike = nets[0].frame.latents == latents;
            let (mut largest, mut worst) = (0.0f64, 0.0f64);
            for index in 0..nets.len() {
                let frame = Frame { latents, ..nets[index].frame.clone() };
                let mut net = nets[index].grown(frame, hidden, &mut self.random);
                let affordable = budget.iterations(&net, 0) / (nets.len() - index);
                if affordable < FEWEST_ITERATIONS && index == 0 && rung > 0 {
                    return Ok(Marched { nets, change });
                }
                let iterations = affordable.clamp(FEWEST_ITERATIONS, 1000);
                let stop = Stop {
                    iterations,
                    loss: tolerance.powi(2),
                    gain: 0.2,
                    patience: 25,
                    noise: None,
                };
                let (error, taken) = self.train(&mut net, nets[..index].last(), stop)?;
                budget.spend(&net, 0, taken);
                largest =
                    largest.max(difference(&net, &nets[index], Region::Inside, &mut self.random));
                (nets[index], worst) = (net, worst.max(error));
            }
            change = is_alike.then_some(largest);
            // What is far from solved, and no nearer for a widening, will not be solved by more.
            let is_hopeless = worst > 0.9 * last && self.statement.residual(&nets) > UNSOLVED;
            if worst < 2.0 * tolerance || largest < 20.0 * tolerance || is_hopeless {
                break;
            }
            last = worst;
        }
        Ok(Marched { nets, change })
    }
}

impl Trainer<'_> {
    pub(crate) fn march(
        &mut self,
        statement: &Statement,
        frame: &Frame,
        settings: &Neural,
    ) -> Result<Marched> {
        let (ladder, random) = (ladder(settings, frame), self.random());
        // Stretches of time are found on the central realisation, which a small network can hold.
        let first = &if frame.time().is_some() { statement.central() } else { statement.clone() };
        let mut march = March { trainer: self, statement, settings, ladder, random };
        let stated = settings.iterations.map(|count| count.0);
        if let Some(iterations) = stated.or(statement.conditions.is_empty().then_some(0)) {
            let (unknowns, hidden) =
                (vec![0.0; statement.priors.len()], &march.ladder[march.ladder.len() / 2]);
            let mut net = Net::new(frame.clone(), hidden, &unknowns, &mut march.random);
            march.train(&mut net, None, Stop::after(iterations))?;
            return Ok(Marched { nets: vec![net], change: None });
        }
        march.statement = first;
        let nets = march.explore(&Frame { latents: first.frame.latents, ..frame.clone() })?;
        March { statement, ..march }.refine(nets)
    }
}
