//! All that is done with a problem's text. The fuzzers in `fuzz/` call this too.

use latentfem_lang::schema::ProblemFile;
use latentfem_lang::{Batch, Kinds, Source, Symbol, Tape, Typesetter, lower};

/// Whether the problem was accepted.
pub fn exercise(source: &Source) -> bool {
    let lowered = source.table().and_then(ProblemFile::from_table).and_then(|file| {
        lower(&file, &mut |_, _| Ok(Symbol::Time.into())).map(|problem| (file, problem))
    });
    let (file, problem) = match lowered {
        Ok(both) => both,
        Err(error) => {
            assert!(source.explain(&error.place, &error.fault.to_string()).starts_with("error"));
            return false;
        }
    };
    let set = Typesetter::new(&file, &problem);
    let laws = set.equations().chain(set.domain()).chain(set.starts()).chain(set.boundaries());
    let named = set.unknowns().chain(set.definitions()).chain(set.random());
    assert!(laws.chain(named).chain(set.observations()).all(|line| !line.contains("<script")));

    let formulas = problem.laws().chain(problem.starts()).map(|formula| &formula.expr);
    let readings = problem.observations.iter().flat_map(|observation| &observation.values);
    let unknowns = vec![0.5; problem.unknowns.len()];
    for formula in formulas.chain(readings).take(8) {
        assert!(problem.show_equation(formula).contains(" = "));
        let expanded = problem.expand(formula);
        let slopes = expanded.symbols().into_iter().take(2).map(|own| expanded.derivative(own));
        let mut parts = Vec::from_iter(slopes);
        parts.push(expanded.split(Kinds::FIELD).0.formula());
        parts.push(expanded.spread_jumps(Symbol::Time, [0.0, 1.0]));
        parts.extend(expanded.separate(Kinds::TIME).into_iter().map(|term| term.1));
        let (batch, scratch) = (Batch::new(&parts), &mut vec![]);
        assert_eq!(batch.evaluate(1, scratch, |_, values| values.fill(0.5)).count(), parts.len());
        Tape::new([&expanded]).pull_back(&unknowns, &[1.0], &mut unknowns.clone());
    }
    true
}
