//! Distributions and random functions as formulas, and formulas at many points.

use latentfem_lang::{Argument, Batch, Prior, Symbol, fourier_modes, normal_quantile};
use rand::SeedableRng;

use super::{Random, formula, random_formula};

#[test]
fn a_batch_gives_the_values_worked_out_on_the_side() {
    let (random, point) = (&mut Random::seed_from_u64(5), [0.3, -0.7, 1.1]);
    let (texts, values): (Vec<_>, Vec<_>) =
        (0..30).map(|_| random_formula(random, point, 3)).unzip();
    let formulas: Vec<_> = texts.iter().map(|text| formula(text).1).collect();
    let (batch, scratch) = (Batch::new(&formulas), &mut vec![]);
    let fill = |symbol, column: &mut [f64]| match symbol {
        Symbol::Unknown(index) => column.fill(point[1 + index]),
        _ => column.copy_from_slice(&[9.0, point[0]]),
    };
    for (column, value) in batch.evaluate(2, scratch, fill).zip(values) {
        assert!((column[1] - value).abs() < 1e-12 * (1.0 + value.abs()));
    }
}

#[test]
fn priors_have_their_moments() {
    let cases = [
        (Prior::Uniform { low: 1.0, high: 4.0 }, 2.5, 0.75),
        (Prior::LogUniform { low: 1.0, high: 1f64.exp() }, 1.718_281_8, 0.242_035_6),
        (Prior::Gamma { shape: 5.0, rate: 2.0 }, 2.5, 1.25),
        (Prior::Gamma { shape: 0.3, rate: 1.0 }, 0.3, 0.3),
        (Prior::Gamma { shape: 400.0, rate: 20.0 }, 20.0, 1.0),
    ];
    for (prior, mean, variance) in cases {
        let (formula, count) = (prior.of_standard(Symbol::Time.into()), 100_000);
        let standard = (0..count).map(|i| normal_quantile((f64::from(i) + 0.5) / f64::from(count)));
        let values = standard.map(|z| formula.at(Symbol::Time, z).number().unwrap() - mean);
        let [first, second] = values.fold([0.0; 2], |[a, b], x| [a + x, b + x * x]);
        assert!((first / f64::from(count)).abs() < 1e-3, "{prior:?}");
        assert!((second / f64::from(count) / variance - 1.0).abs() < 3e-3, "{prior:?}");
    }
}

#[test]
fn fourier_modes_sum_to_their_kernel() {
    let matern = |d: f64| (1.0 + 3f64.sqrt() * d) * (-(3f64.sqrt()) * d).exp();
    let cases: [(usize, _, &dyn Fn(f64) -> f64); 3] = [
        (1, None, &|d| (-d * d / 2.0).exp()),
        (2, None, &|d| (-d * d / 2.0).exp()),
        (1, Some(1), &matern),
    ];
    for (axes, order, kernel) in cases {
        let axis =
            |k| Argument { formula: Symbol::Axis(k).into(), range: [1.0, 3.0], periodic: false };
        let modes =
            fourier_modes(&Vec::from_iter((0..axes).map(axis)), (0.5, order), 1e-4, 500).unwrap();
        for x in [1.0, 1.3, 2.0, 3.0] {
            let at = |mode: &latentfem_lang::Expr, x: f64| {
                mode.at(Symbol::Axis(0), x).at(Symbol::Axis(1), 2.0).number().unwrap()
            };
            let covariance: f64 = modes.iter().map(|mode| at(mode, 1.0) * at(mode, x)).sum();
            assert!((covariance - kernel((x - 1.0) / 0.5)).abs() < 0.01, "{axes} {order:?} {x}");
        }
    }
}
