//! Texts that ask for much, and damaged ones.

use std::path::Path;

use latentfem_lang::{Source, Symbol};
use rand::{RngExt, SeedableRng};

use crate::exercise::exercise;
use crate::{Random, holding, read, value};

fn nested(open: &str, inner: &str, close: &str, levels: usize) -> String {
    open.repeat(levels) + inner + &close.repeat(levels)
}

/// A start of `p0`, where each `p` is defined from the next, which is written `#`.
fn chain(link: &str, links: usize) -> Source {
    let mut source = holding("p0");
    for index in 0..links {
        let next = format!("p{}", index + 1);
        source.set(format!("parameters.p{index}='{}'", link.replace('#', &next)));
    }
    source.set(format!("parameters.p{links}='a*x'"));
    source
}

fn equation(right: &str) -> Source {
    let mut source = holding("0");
    source.set(format!("fields.u.equation='u_t = {right}'"));
    source
}

#[test]
fn what_is_past_a_limit_is_refused() {
    let file = |text: String| Source::new("p.toml", text);
    let dotted = "a.".repeat(70) + "a = {";
    let fields = (0..2001).map(|index| format!("fields.u{index}.equation = '0 = 0'\n"));
    for (source, limit) in [
        (holding(&nested("(", "1", ")", 10_000)), "64 levels"),
        (chain(&nested("1 + 2*sin(", "#", ")^2", 60), 30), "300 levels"),
        (chain("#", 1000), "300 levels"),
        (holding(&("x+".repeat(5000) + "x")), "a thousand deep"),
        (chain("#*#", 64), "a million operations"),
        (equation(&nested("d(", "exp(u)/u", ", x)", 40)), "a million operations"),
        (holding("sum(chol(a*ones(200, 200)))"), "a million operations"),
        (holding("sum(eye(100000))"), "a million entries"),
        (holding("sum(ones(1000, 1000)@ones(1000, 1000))"), "8 million operations"),
        (chain("normal(zeros(400, 400), 1)", 1), "100,000 unknowns"),
        (file(nested(&dotted, "", "}", 70)), "32 levels"),
        (file(fields.collect()), "2,000 fields"),
        (file(format!("parameters.{} = 1", "k".repeat(501))), "500 bytes"),
        (file(" ".repeat(16_000_001)), "16 MB"),
    ] {
        let error = read(&source).unwrap_err().to_string();
        assert!(error.contains("past the limit") && error.contains(limit), "{limit}: {error}");
    }
}

#[test]
#[cfg_attr(debug_assertions, ignore = "unoptimised frames are several times larger")]
fn the_deepest_formulas_fit_a_small_stack() {
    let deepest = || {
        for source in [
            holding(&nested("1 + 2*sin(", "x", ")^2", 63)),
            holding(&nested("x/(", "a", ")/b/x", 63)),
            holding(&("a*x+".repeat(990) + "x")),
            holding(&("x/".repeat(990) + "x")),
            chain("#", 295),
            chain(&nested("sin(", "#", ")", 58), 5),
        ] {
            assert!(exercise(&source));
        }
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(deepest).unwrap().join().unwrap();
}

#[test]
fn a_part_that_is_used_twice_is_worked_out_once() {
    let problem = read(&chain("#*#", 17)).unwrap();
    let start = &problem.starts().next().unwrap().expr;
    // Written out, the fourth derivative of (a x)^n has trillions of operations.
    let fourth = (0..4).fold(start.clone(), |last, _| last.derivative(Symbol::Axis(0)));
    let expected: f64 = (0..4).map(|k| f64::from((1 << 17) - k)).product();
    assert!((value(&fourth, [1.0; 3]) / expected - 1.0).abs() < 1e-12);
}

#[test]
fn damaged_problems_are_read_or_refused() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../latentfem/src/examples/problems");
    let mut paths = Vec::from_iter(folder.read_dir().unwrap().map(|own| own.unwrap().path()));
    paths.sort();
    let texts = Vec::from_iter(paths.iter().map(|path| std::fs::read(path).unwrap()));
    let (random, mut accepted) = (&mut Random::seed_from_u64(3), 0);
    for text in texts.iter().cycle().take(1500) {
        let other = &texts[random.random_range(0..texts.len())];
        let [hole, patch] = [text, other].map(|own| {
            let start = random.random_range(0..own.len());
            start..own.len().min(start + random.random_range(0..5))
        });
        let bytes = [&text[..hole.start], &other[patch], &text[hole.end..]].concat();
        accepted += usize::from(exercise(&Source::new("p.toml", String::from_utf8_lossy(&bytes))));
    }
    assert!((100..1400).contains(&accepted), "{accepted}");
}
