//! The MathML, read back as a line of text.

use latentfem_lang::schema::ProblemFile;
use latentfem_lang::{Source, Typesetter};
use rand::SeedableRng;

use crate::{Random, formula, holding, random_formula, read, value};

/// Reads up to the end of the element that `markup` is within, and gives its children as text.
fn children(markup: &mut &str) -> Vec<String> {
    let mut found = vec![];
    while let Some((text, rest)) = markup.split_once('<') {
        found.extend((!text.is_empty()).then(|| text.replace('\u{a0}', " ")));
        let (tag, rest) = rest.split_once('>').unwrap();
        *markup = rest;
        found.push(match tag.split(' ').next().unwrap() {
            closing if closing.starts_with('/') => break,
            "wbr" => continue,
            "mspace" => "*".into(),
            "mfrac" => format!("{{{{{}}}}}", children(markup).join("}/{")),
            "msup" => format!("{}}}", children(markup).join("^{")),
            "msub" => format!("{}}}", children(markup).join("_{")),
            "msqrt" => format!("√{{{}}}", children(markup).concat()),
            "mtable" => children(markup).join(";"),
            "mtr" => children(markup).join("|"),
            _ => children(markup).concat(),
        });
    }
    found
}

fn set(source: &Source, part: impl Fn(Typesetter) -> Vec<String>) -> Vec<String> {
    let file = &ProblemFile::from_table(source.table().unwrap()).unwrap();
    let all = part(Typesetter::new(file, &read(source).unwrap()));
    all.iter().map(|markup| children(&mut markup.as_str()).concat()).collect()
}

#[test]
fn a_typeset_formula_has_the_value_of_the_written_one() {
    let (random, point) = (&mut Random::seed_from_u64(3), [0.3, -0.7, 1.1]);
    let mut cases = Vec::from_iter((0..200).map(|_| random_formula(random, point, 3).0));
    let awkward = ["a/b/x*2", "-a/b", "(a + b)/x/(a - b)", "(-a)^2", "(a/b)^2", "(x^a)^b", "x^a^2"];
    let more = ["a*-b", "a - (b + x)", "a + -b*x", "2*(1/3)", "-(a - b)*x", "1e-7^2*1e14", "a/2e6"];
    cases.extend(awkward.into_iter().chain(more).map(String::from));
    for written in cases {
        let shown = &set(&holding(&written), |own| own.starts().collect())[0]["u=".len()..];
        let again = shown.replace('{', "(").replace('}', ")").replace('×', "*");
        let [found, expected] = [&again, &written].map(|text| value(&formula(text).1, point));
        assert!(
            (found - expected).abs() <= 1e-12 * expected.abs(),
            "{written} is shown as {shown}"
        );
    }
}

#[test]
fn a_problem_is_set_in_the_usual_notation() {
    let source = Source::new(
        "p.toml",
        r#"
        domain = { x = [0, "2*pi"], y = [0, 1], periodic = ["y"] }
        [parameters]
        kappa_1 = "loguniform(1e-6, 1)"
        u_0 = "sqrt(abs(x))"
        M = [[1, 2], [3, 4]]
        [fields.u]
        equation = "u_tt + u_xy = div(kappa_1*grad(u)) + d(u^2, x) + noise(0.1, length=2)"
        initial = "u_0*M[0, 1]"
        boundary = { xmin = "u_n = noise()", xmax = "free" }
        [data.log]
        file = "log.csv"
        observe."<b>&" = "u(x=1, y=0) + noise(1)"
        "#,
    );
    let all = |own: Typesetter| {
        let parts = own.equations().chain(own.domain()).chain(own.unknowns());
        let parts = parts.chain(own.definitions()).chain(own.starts()).chain(own.boundaries());
        parts.chain(own.observations()).collect()
    };
    let expected = [
        "{{∂^{2}u}/{∂t^{2}}}+{{∂^{2}u}/{∂x*∂y}}=∇⋅(κ_{1}*∇u)+{{∂}/{∂x}}(u^{2})+0.1*ξ_{ℓ=2}",
        "x∈[0,2*π]",
        "y∈[0,1], periodic",
        "κ_{1}∼loguniform(10^{−6},1)",
        "u_{0}=√{|x|}",
        "M=[1|2;3|4]",
        "u=u_{0}*M_{0,1}",
        "{{∂u}/{∂n}}=ξˆ at x=0",
        "u is free at x=6.28319",
        "log.&lt;b&gt;&amp;=u(x=1,y=0)+ξ",
    ];
    assert_eq!(set(&source, all), expected);
}

#[test]
fn long_lists_and_formulas_are_abridged() {
    let start = |text: &str| set(&holding(text), |own| own.starts().collect()).remove(0);
    assert_eq!(start("sum([1, 2, 3, 4, 5, 6, 7, 8, 9])"), "u=∑([1,2,3,…,9])");
    let long = start(&vec!["sin(x)"; 500].join(" + "));
    assert!(long.starts_with("sin(x) + sin(x)") && long.len() < 200, "{long}");
}
