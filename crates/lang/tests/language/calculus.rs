use latentfem_lang::{Symbol, Tape};
use rand::{RngExt, SeedableRng};

use crate::{Random, formula, random_formula, value};

/// Checks `d(formula, x)`, and the tape's gradient for the unknowns, against central differences.
fn check(text: &str, point: [f64; 3]) {
    let expr = formula(text).1;
    let mut found = [value(&formula(&format!("d({text}, x)")).1, point), 0.0, 0.0];
    Tape::new([&expr.at(Symbol::Axis(0), point[0])]).pull_back(
        &point[1..],
        &[1.0],
        &mut found[1..],
    );
    for (index, found) in found.into_iter().enumerate() {
        let at = |shift: f64| {
            let mut point = point;
            point[index] += shift;
            value(&expr, point)
        };
        let expected = (at(1e-6) - at(-1e-6)) / 2e-6;
        let scale = expected.abs().max(at(0.0).abs()).max(1.0);
        assert!((found - expected).abs() < 1e-7 * scale, "{text}: {found} is not {expected}");
    }
}

#[test]
fn every_function_has_its_derivative() {
    let functions = "exp log ln log10 sqrt abs sin cos tan asin acos atan sinh cosh tanh sech erf \
                     step floor sign";
    for function in functions.split_whitespace() {
        check(&format!("{function}(a*x + b)"), [0.3, 0.7, 0.2]);
    }
    let others = [
        "(a + x)^(b*x)",
        "abs(b - a*x - 1)",
        "min(a*x, b) + 2*max(a*x, b)",
        "mod(5*x + b, a)",
        "interp(a*x, [0, 0.1, 1], [3, b, a])",
        "chol([[a, b*x], [b*x, 1]])[1, 1]",
        "d(d(sin(a*x), x)*b, x)",
    ];
    others.into_iter().for_each(|text| check(text, [0.3, 0.7, 0.2]));
}

#[test]
fn random_formulas_have_their_derivatives() {
    let random = &mut Random::seed_from_u64(3);
    for _ in 0..200 {
        let point = [0; 3].map(|_| random.random_range(-1.0..1.0));
        check(&random_formula(random, point, 3).0, point);
    }
}

#[test]
fn a_spread_jump_is_the_share_of_the_interval_beyond_it() {
    let share = |text: &str| {
        value(&formula(text).1.spread_jumps(Symbol::Axis(0), [0.0, 1.0]), [0.5, 0.3, 0.0])
    };
    for (text, expected) in
        [("step(x - a)", 0.7), ("step(x - 1)", 0.0), ("step(b*x)", 1.0), ("step(-mod(x, 1))", 0.0)]
    {
        assert!((share(text) - expected).abs() < 1e-8, "{text}");
    }
}
