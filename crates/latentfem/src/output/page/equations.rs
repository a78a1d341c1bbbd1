//! The problem as mathematics.

use latentfem_lang::Typesetter;
use latentfem_report::{Block, Equations, MathMl, Section};

use crate::guard::is_added;
use crate::input::Study;

const MOST_STATEMENTS: usize = 16;

fn abridged(mut statements: impl Iterator<Item = String>) -> Vec<MathMl> {
    let shown = Vec::from_iter(statements.by_ref().take(MOST_STATEMENTS));
    let more = statements.next().map(|_| Typesetter::name("and more, in the problem file below"));
    shown.into_iter().chain(more).map(MathMl).collect()
}

pub(super) fn section(study: &Study) -> Section {
    let (file, problem) = (&study.file, study.problem());
    let typesetter = Typesetter::new(file, problem);
    let groups = [
        ("Unknown", abridged(typesetter.unknowns())),
        ("Random", abridged(typesetter.random())),
        ("Where", abridged(typesetter.definitions())),
        ("Domain", abridged(typesetter.domain())),
        ("Start", abridged(typesetter.starts())),
        ("Boundary", abridged(typesetter.boundaries())),
        ("Data", abridged(typesetter.observations())),
    ];
    let groups = groups.into_iter().filter(|(_, statements)| !statements.is_empty());
    let groups = Vec::from_iter(groups.map(|(label, statements)| (label.to_owned(), statements)));
    let main = abridged(typesetter.equations());

    let all = main.iter().chain(groups.iter().flat_map(|group| &group.1));
    let shows = |text: &str| all.clone().any(|math| math.0.contains(text));
    let notes = [
        (shows("\"estimated\""), "Blue marks what is unknown."),
        (shows("ξ") && !problem.noises.is_empty(), "Each ξ is an independent noise."),
        (shows("<mover"), "A hat means that the data set its size."),
        (shows("ℓ"), "ℓ is a correlation length."),
        (
            problem.unknowns.iter().any(|unknown| is_added(&unknown.name)),
            "The fit added further terms, which are listed under Parameters.",
        ),
    ];
    let notes = Vec::from_iter(notes.into_iter().filter(|note| note.0).map(|note| note.1));
    let mut blocks = vec![Block::Equations(Equations { main, groups })];
    blocks.extend((!notes.is_empty()).then(|| Block::Text(notes.join(" "))));
    Section { heading: "The model".into(), text: String::new(), blocks }
}
