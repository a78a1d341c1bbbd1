//! Which derivatives travel through a network, and how those of a product follow from them.
//!
//! A stream carries one derivative ∂^α of every neuron. By Leibniz's rule
//!
//! `(ab)_α = Σ_β C(α, β) a_β b_(α-β)`,
//!
//! so the streams must hold every β ≤ α. The highest enter that sum linearly, so a fixed
//! combination of them, such as `u_t - 0.1 u_xx`, can travel as one stream.

use std::collections::BTreeSet;

/// How often each of four variables is differentiated.
pub type Orders = [u8; 4];

/// Σ coefficient × derivative.
pub type Combination = Vec<(Orders, f64)>;

/// `coefficient × left[a] × right[b]`, of two streams.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Product {
    pub coefficient: f64,
    pub streams: [usize; 2],
}

/// With h = tanh z and s = 1 - h², each table gives the products that sum to each stream.
#[derive(Clone, Debug)]
pub struct Jets {
    /// The value first; a derivative comes after those below it.
    streams: Vec<Combination>,
    /// h from z and s, by dh = s dz.
    pub(crate) forward: Vec<Vec<Product>>,
    /// s from h and h, but for the constant.
    pub(crate) slope: Vec<Vec<Product>>,
    /// The adjoint of z, from that of h and s.
    pub(crate) backward: Vec<Vec<Product>>,
    /// The streams of s that `forward` reads are the first so many.
    pub(super) needed_forward: usize,
}

fn degree(orders: Orders) -> u8 {
    orders.iter().sum()
}

fn at_or_below(orders: Orders) -> Vec<Orders> {
    (0..4).fold(vec![[0; 4]], |found: Vec<Orders>, variable| {
        let raised = |mut lower: Orders| {
            (0..=orders[variable]).map(move |order| {
                lower[variable] = order;
                lower
            })
        };
        found.into_iter().flat_map(raised).collect()
    })
}

fn choose(n: u8, k: u8) -> f64 {
    (0..k).map(|i| f64::from(n - i) / f64::from(i + 1)).product()
}

fn add(products: &mut Vec<Product>, coefficient: f64, streams: [usize; 2]) {
    match products.iter_mut().find(|product| product.streams == streams) {
        Some(product) => product.coefficient += coefficient,
        None => products.push(Product { coefficient, streams }),
    }
}

impl Jets {
    /// Streams for these derivatives, then one for each of these combinations.
    pub fn new(derivatives: &[Orders], combinations: &[Combination]) -> Self {
        let mut plain = BTreeSet::from([(0, [0; 4])]);
        let combined = combinations.iter().flatten().map(|&(orders, _)| (orders, false));
        for (orders, itself) in derivatives.iter().map(|&orders| (orders, true)).chain(combined) {
            let wanted = at_or_below(orders).into_iter().filter(|&lower| itself || lower != orders);
            plain.extend(wanted.map(|lower| (degree(lower), lower)));
        }
        let plain: Vec<Orders> = plain.into_iter().map(|(_, orders)| orders).collect();
        let singles = plain.iter().map(|&orders| vec![(orders, 1.0)]);
        let streams: Vec<Combination> = singles.chain(combinations.iter().cloned()).collect();

        let index = |orders| plain.iter().position(|&own| own == orders).expect("it was added");
        let [mut forward, mut slope, mut backward] = [(); 3].map(|()| vec![vec![]; streams.len()]);
        for (k, stream) in streams.iter().enumerate() {
            let mut term = |coefficient: f64, share: f64, [i, j]: [usize; 2]| {
                if share > 0.0 {
                    add(&mut forward[k], coefficient * share, [i, j]);
                }
                add(&mut slope[k], -coefficient, [i.min(j), i.max(j)]);
                add(&mut backward[i], coefficient, [k, j]);
            };
            term(1.0, 1.0, [k, 0]);
            if k > 0 {
                term(1.0, 0.0, [0, k]);
            }
            for &(whole, weight) in stream {
                for part in at_or_below(whole) {
                    let rest: Orders = std::array::from_fn(|v| whole[v] - part[v]);
                    if degree(part) > 0 && degree(rest) > 0 {
                        let ways: f64 = (0..4).map(|v| choose(whole[v], part[v])).product();
                        let share = f64::from(degree(part)) / f64::from(degree(whole));
                        term(weight * ways, share, [index(part), index(rest)]);
                    }
                }
            }
        }
        let read = forward[1..].iter().flatten().map(|product| product.streams[1] + 1);
        let needed_forward = read.max().unwrap_or(0);
        Self { streams, forward, slope, backward, needed_forward }
    }

    /// The value alone.
    pub fn none() -> Self {
        Self::new(&[], &[])
    }

    pub fn streams(&self) -> &[Combination] {
        &self.streams
    }
}
