//! The language, from text to formulas and messages.

mod calculus;
mod exercise;
mod limits;
mod messages;
mod standard;
mod syntax;
mod typeset;

use latentfem_lang::schema::ProblemFile;
use latentfem_lang::{Error, Expr, Problem, Source, Symbol, lower};
use rand::RngExt;
use rand_xoshiro::Xoshiro256PlusPlus as Random;

fn read(source: &Source) -> Result<Problem, Error> {
    lower(&ProblemFile::from_table(source.table()?)?, &mut |_, _| Ok(Symbol::Time.into()))
}

/// A problem whose start is this formula of `x` and the unknowns `a` and `b`.
fn holding(formula: &str) -> Source {
    let head = "domain.x = [0, 1]\nparameters = { a = 'normal(0, 1)', b = 'normal(0, 1)' }";
    Source::new(
        "p.toml",
        format!("{head}\n[fields.u]\nequation = 'u_t = 0'\ninitial = '{formula}'"),
    )
}

fn formula(text: &str) -> (Problem, Expr) {
    let problem = read(&holding(text)).unwrap_or_else(|error| panic!("{text}: {error}"));
    let expr = problem.components[0].initial[0].clone().unwrap().expr;
    (problem, expr)
}

fn value(expr: &Expr, [x, a, b]: [f64; 3]) -> f64 {
    expr.at(Symbol::Axis(0), x).given(&[a, b]).number().unwrap()
}

/// A smooth formula, with its value at `point` worked out on the side.
fn random_formula(random: &mut Random, point: [f64; 3], depth: u32) -> (String, f64) {
    if depth == 0 {
        let leaf = random.random_range(0..4);
        let number = f64::from(random.random_range(1..20)) / 8.0;
        return match ["x", "a", "b"].get(leaf) {
            Some(&name) => (name.into(), point[leaf]),
            None => (number.to_string(), number),
        };
    }
    let [(p, u), (q, v), (r, w)] = [0; 3].map(|_| random_formula(random, point, depth - 1));
    match random.random_range(0..7) {
        0 => (format!("({p} - {q} - {r})"), u - v - w),
        1 => (format!("({p} + {q}*{r})"), u + v * w),
        2 => (format!("({p}/(2 + {q}^2)*{r})"), u / (2.0 + v * v) * w),
        3 => (format!("(-{p}^2 - -{q})"), -u * u + v),
        4 => (format!("sin({p} - {q})"), (u - v).sin()),
        5 => (format!("(2^-tanh({p}))"), 2f64.powf(-u.tanh())),
        _ => (format!("({p} - ({q} - {r}))"), u - (v - w)),
    }
}
