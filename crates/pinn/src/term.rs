//! One formula of a network's fields, compiled for tiles of points.
//!
//! In a formula, `Field` is an output of the network, `Noise` a latent, and `Unknown` the
//! coordinate of an unknown. Once compiled, `Flux` stands for one stream of one output.

use std::collections::BTreeMap;
use std::ops::Range;

use latentfem_lang::{Batch, Derivative, Expr, Kinds, Symbol, derivatives};
use latentfem_nn::jet::{Combination, Jets, Mlp, Orders, Pass, Sink, Sweep, TILE};
use latentfem_nn::{Real, pieces};
use rayon::prelude::*;

use crate::net::{Feature, Frame, Net};
use crate::points::Points;

pub(crate) struct Term {
    pub jets: Jets,
    features: Vec<Feature>,
    axes: usize,
    variables: usize,
    /// The output and the stream of each slot.
    pub slots: Vec<[usize; 2]>,
    /// Those that the formula holds.
    unknowns: Vec<usize>,
    value: Batch,
    /// The value, then its derivative by each slot and by each unknown.
    slopes: Batch,
}

/// A formula's working memory, for one thread.
#[derive(Default)]
pub(crate) struct Work {
    scratch: Vec<f64>,
    /// The columns that the last batch gave, one after another.
    results: Vec<f64>,
    /// A value for each point of the tile.
    column: Vec<f64>,
}

/// A network's weights in some precision, and the unknowns' coordinates.
#[derive(Clone, Copy)]
pub(crate) struct Parameters<'a, T> {
    pub weights: &'a [T],
    pub unknowns: &'a [f64],
}

pub(crate) fn latent(index: usize) -> Expr {
    Symbol::Noise { source: index, element: None }.into()
}

pub(crate) fn output(component: usize, time: u8) -> Expr {
    Symbol::Field(Derivative { component, time, ..Derivative::default() }).into()
}

impl Frame {
    fn orders(&self, derivative: Derivative) -> Orders {
        let mut orders = [derivative.space[0], derivative.space[1], derivative.space[2], 0];
        orders[self.axes] += derivative.time;
        orders
    }

    /// The derivative of the field, for each unit of the output's by the scaled variables.
    fn unit(&self, derivative: Derivative) -> f64 {
        let lengths = self.variables.iter().zip(self.orders(derivative));
        let length: f64 =
            lengths.map(|(variable, order)| variable.half().powi(order.into())).product();
        self.levels[derivative.component].scale / length
    }
}

/// For each output, the highest derivatives that enter with fixed coefficients.
fn combinable(formula: &Expr, frame: &Frame) -> BTreeMap<usize, Vec<(Derivative, f64)>> {
    let (all, mut found) = (Vec::from_iter(derivatives(formula)), BTreeMap::<_, Vec<_>>::new());
    for &own in &all {
        let orders = frame.orders(own);
        let is_above =
            |other: Orders| other != orders && other.iter().zip(orders).all(|(&a, b)| a >= b);
        if let Some(coefficient) = formula.derivative(Symbol::Field(own)).number()
            && coefficient != 0.0
            && orders != [0; 4]
            && !all.iter().any(|&other| is_above(frame.orders(other)))
        {
            found.entry(own.component).or_default().push((own, coefficient * frame.unit(own)));
        }
    }
    found
}

impl Term {
    pub fn new(formula: &Expr, frame: &Frame) -> Self {
        let (all, mut combined) =
            (Vec::from_iter(derivatives(formula)), combinable(formula, frame));
        let size =
            |parts: &[(Derivative, f64)]| parts.iter().fold(0.0, |size, part| part.1.hypot(size));
        let is_in = |combined: &BTreeMap<_, Vec<(Derivative, f64)>>, own| {
            combined.values().flatten().any(|part| part.0 == own)
        };
        let jets_of = |combined: &BTreeMap<usize, Vec<(Derivative, f64)>>| {
            let single =
                all.iter().filter(|&&own| !is_in(combined, own)).map(|&own| frame.orders(own));
            let combination = |parts: &Vec<(Derivative, f64)>| -> Combination {
                parts
                    .iter()
                    .map(|&(own, weight)| (frame.orders(own), weight / size(parts)))
                    .collect()
            };
            Jets::new(&Vec::from_iter(single), &Vec::from_iter(combined.values().map(combination)))
        };
        if jets_of(&combined).streams().len() >= jets_of(&BTreeMap::new()).streams().len() {
            combined.clear();
        }
        let (jets, mut slots) = (jets_of(&combined), vec![]);
        let mut slot = |wanted: [usize; 2]| {
            if !slots.contains(&wanted) {
                slots.push(wanted);
            }
            Expr::from(Symbol::Flux(slots.iter().position(|&slot| slot == wanted).unwrap_or(0)))
        };
        let mut compiled = formula.substitute(Kinds::FIELD, &mut |symbol| {
            let Symbol::Field(own) = symbol else { return None };
            if is_in(&combined, own) {
                return Some(Expr::ZERO);
            }
            let stream =
                jets.streams().iter().position(|stream| stream[0].0 == frame.orders(own))?;
            let centre = if stream == 0 { frame.levels[own.component].centre } else { 0.0 };
            Some(slot([own.component, stream]) * frame.unit(own) + centre)
        });
        for (stream, (&component, parts)) in
            (jets.streams().len() - combined.len()..).zip(&combined)
        {
            compiled += slot([component, stream]) * size(parts);
        }
        let unknown = |symbol| if let Symbol::Unknown(index) = symbol { Some(index) } else { None };
        let unknowns: Vec<usize> = compiled.symbols().into_iter().filter_map(unknown).collect();
        let by =
            (0..slots.len()).map(Symbol::Flux).chain(unknowns.iter().copied().map(Symbol::Unknown));
        let slopes: Vec<Expr> = by.map(|symbol| compiled.derivative(symbol)).collect();
        Self {
            features: frame.features(),
            axes: frame.axes,
            variables: frame.variables.len(),
            value: Batch::new([&compiled]),
            slopes: Batch::new([&compiled].into_iter().chain(&slopes)),
            jets,
            slots,
            unknowns,
        }
    }

    pub fn has_derivatives(&self) -> bool {
        self.jets.streams().len() > 1
    }

    /// The formula at a tile of points, ready for `backward` if the slopes are wanted.
    pub fn forward<'a, T>(
        &self,
        (sweep, unknowns): (&mut (impl Sweep<T> + ?Sized), &[f64]),
        (points, tile): (&Points, Range<usize>),
        with_slopes: bool,
        work: &'a mut Work,
    ) -> &'a [f64] {
        latentfem_interrupt::poll();
        let (Work { scratch, results, column }, count) = (work, tile.len());
        column.resize(count, 0.0);
        let coordinate = |index: usize| &points.coordinates[index][tile.clone()];
        if !self.slots.is_empty() {
            sweep.begin(count);
            for (input, feature) in self.features.iter().enumerate() {
                for (index, stream) in self.jets.streams().iter().enumerate() {
                    if feature.stream(stream, coordinate(feature.coordinate), column) {
                        sweep.set_input(input, index, column);
                    }
                }
            }
            sweep.forward();
        }
        let batch = if with_slopes { &self.slopes } else { &self.value };
        let columns = batch.evaluate(count, scratch, |symbol, column| match symbol {
            Symbol::Axis(axis) => column.copy_from_slice(coordinate(axis)),
            Symbol::Time => column.copy_from_slice(coordinate(self.axes)),
            Symbol::Noise { source, .. } => {
                column.copy_from_slice(coordinate(self.variables + source))
            }
            Symbol::Unknown(index) => column.fill(unknowns[index]),
            Symbol::Flux(slot) => sweep.output(self.slots[slot][0], self.slots[slot][1], column),
            _ => unreachable!("it was substituted or refused"),
        });
        results.clear();
        columns.for_each(|column| results.extend_from_slice(column));
        &results[..count]
    }

    /// The reverse pass for Σ factor × formula. Each unknown's derivatives go to `by_unknown`.
    pub fn backward<T>(
        &self,
        sweep: &mut (impl Sweep<T> + ?Sized),
        factors: &[f64],
        sink: Sink<T>,
        Work { results, column, .. }: &mut Work,
        mut by_unknown: impl FnMut(usize, &[f64]),
    ) {
        for (index, slopes) in results.chunks(column.len()).skip(1).enumerate() {
            column.iter_mut().zip(slopes).zip(factors).for_each(|((out, a), b)| *out = a * b);
            for (out, value) in column.iter_mut().zip(&*results) {
                *out = if (*out + value).is_finite() { *out } else { 0.0 };
            }
            match self.slots.get(index) {
                Some(&[output, stream]) => sweep.set_adjoint(output, stream, column),
                None => by_unknown(self.unknowns[index - self.slots.len()], column),
            }
        }
        if !self.slots.is_empty() {
            sweep.backward(sink);
        }
    }

    /// The formula at all the points.
    pub fn values(&self, mlp: &Mlp, parameters: &[f64], points: &Points) -> Vec<f64> {
        self.values_in(mlp, Parameters::split(mlp, parameters), points)
    }

    /// The same, in the weights' precision.
    pub fn values_in<T: Real>(
        &self,
        mlp: &Mlp,
        parameters: Parameters<T>,
        points: &Points,
    ) -> Vec<f64> {
        let mut values = vec![0.0; points.len()];
        let tiles = values.par_chunks_mut(TILE).enumerate().with_min_len(8);
        tiles.for_each_init(
            || (Pass::new(mlp), Work::default()),
            |(pass, work), (index, out)| {
                let network = (&mut pass.with(&self.jets, parameters.weights), parameters.unknowns);
                let tile = index * TILE..index * TILE + out.len();
                out.copy_from_slice(self.forward(network, (points, tile), false, work));
            },
        );
        values
    }

    /// The formula less its targets, then its derivative by each slot, at all the points.
    pub fn linearise(&self, net: &Net, points: &Points) -> Vec<Vec<f64>> {
        let (mut pass, work) = (Pass::new(&net.mlp), &mut Work::default());
        let sweep = &mut pass.with(&self.jets, net.weights());
        let mut columns = vec![vec![]; 1 + self.slots.len()];
        for tile in pieces(points.len(), TILE) {
            self.forward((&mut *sweep, net.unknowns()), (points, tile), true, work);
            let own = work.results.chunks(work.column.len());
            columns.iter_mut().zip(own).for_each(|(column, own)| column.extend_from_slice(own));
        }
        columns[0].iter_mut().zip(&points.targets).for_each(|(value, target)| *value -= target);
        columns
    }
}

impl Net {
    pub(crate) fn values(&self, formula: &Expr, points: &Points) -> Vec<f64> {
        Term::new(formula, &self.frame).values(&self.mlp, &self.parameters, points)
    }
}

impl<'a> Parameters<'a, f64> {
    pub fn split(mlp: &Mlp, all: &'a [f64]) -> Self {
        let (weights, unknowns) = all.split_at(mlp.size());
        Self { weights, unknowns }
    }
}
