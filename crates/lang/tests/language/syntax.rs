use rand::{RngExt, SeedableRng};

use crate::{Random, formula, holding, random_formula, read, value};

#[test]
fn formulas_mean_what_they_mean_on_paper() {
    let cases = [
        ("-2^2", -4.0),
        ("2^3^2", 512.0),
        ("2**-1", 0.5),
        ("8/4/2", 1.0),
        ("1 − 2 - 3", -4.0),
        ("–1\u{a0}– 2×3·4", -25.0),
        ("1e-1 + .5 + 2.E1", 20.6),
        ("mod(-1, 3)", 2.0),
        ("step(0) + step(-1e-9) + sign(0)", 1.0),
        ("min(1, 2) + max(3, 4)", 5.0),
        ("interp(3, [1, 5], [10, 30]) + interp(9, [1, 5], [0, 1])", 21.0),
        ("[1, 2]@[[1, 2], [3, 4]]@[1, 0]", 7.0),
        ("transpose([[1, 2], [3, 4]])[0, 1]", 3.0),
        ("chol([[4, 2], [2, 10]])[1][1]", 3.0),
        ("sum(2*eye(3) + diag(ones(3)) + zeros(3, 3))", 9.0),
        ("log10(1000) + ln(exp(2)) + sech(0) + cos(pi)", 5.0),
    ];
    for (text, expected) in cases {
        let found = formula(text).1.number().unwrap();
        assert!((found - expected).abs() < 1e-12, "{text} is {found}");
    }
}

#[test]
fn random_formulas_keep_their_value_when_read_shown_and_read_again() {
    let random = &mut Random::seed_from_u64(1);
    for _ in 0..300 {
        let point = [0; 3].map(|_| random.random_range(-1.0..1.0));
        let (text, expected) = random_formula(random, point, 3);
        let (problem, expr) = formula(&text);
        let scale = expected.abs().max(1.0);
        assert!((value(&expr, point) - expected).abs() < 1e-12 * scale, "{text}");
        // Numbers are shown to seven digits.
        let shown = problem.show(&expr);
        assert!((value(&formula(&shown).1, point) - expected).abs() < 1e-4 * scale, "{shown}");
    }
}

#[test]
fn any_text_is_read_or_refused_at_a_place_within_it() {
    let words = "( ) ( ) [ ] , , + - * / ^ @ = . 0 1 2.5 1e x t a u u_x u_t u_n é π d( noise( \
                 length= grad( div( lap( next( eye( chol( interp( sum( step( u( x= decode(";
    let (words, random) = (Vec::from_iter(words.split(' ')), &mut Random::seed_from_u64(2));
    let mut accepted = 0;
    for _ in 0..20_000 {
        let length = random.random_range(1..9);
        let text: String =
            (0..length).map(|_| words[random.random_range(0..words.len())]).collect();
        let source = holding(&text);
        let Err(error) = read(&source) else {
            accepted += 1;
            continue;
        };
        assert!(error.place.span.clone().is_none_or(|span| text.get(span).is_some()), "{text}");
        assert!(source.explain(&error.place, "").contains("p.toml:"), "{text}");
    }
    assert!(accepted > 500, "{accepted}");
}
