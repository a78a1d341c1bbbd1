//! One seed gives the same files on 1, 2 and 3 threads. `video.rs` and `neural.rs` have the networks.

use std::num::NonZeroUsize;

use latentfem::{Error, Interrupt, Options, Outcome};

use crate::support::{Folder, explained, normals};

const ROD: &str = "domain.x = [0, 1]
    parameters.D = 'loguniform(0.01, 1)'
    fields.u.equation = 'u_t = D*u_xx + noise(0.2, length=0.3)'
    fields.u.initial = 'noise(0.5, length=0.3)'
    fields.u.boundary.all = 'u_n = 0'
    data.log = { file = 'log.csv', observe.y = 'u(x=0.3) + noise(0.1)' }
    method = { cells = 6, dt = 0.25 }
    output.filtered = true";

/// Three runs of different lengths.
fn readings() -> Folder {
    let (folder, mut normal) = (Folder::new(), normals(3));
    let places = (0..3).flat_map(|run| (0..8 + run).map(move |row| [run, row].map(f64::from)));
    folder.table("log.csv", "run,t,y", places.map(|[run, row]| [run, row / 4.0, 0.2 * normal()]));
    folder.write("more.csv", "run,t,y\n0,3,0.1\n1,3,-0.2\n2,3,0.3\n2,3.25,0.2\n");
    folder
}

/// Gives the outcome on one thread.
#[track_caller]
fn assert_repeats(what: &str, work: impl Fn(&Options) -> Result<Outcome, Error> + Sync) -> Outcome {
    let options = Options { seed: 7, draws: 3, ..Options::default() };
    let [first, others @ ..] = [1, 2, 3].map(|threads| {
        let done = Interrupt::default().run(NonZeroUsize::new(threads), || {
            let mut outcome = explained(&latentfem::Problem::from_text("", ""), work(&options));
            outcome.summary.timing.clear();
            let mut files = outcome.files().unwrap().0;
            // It says how long the work took.
            files.remove("report.html");
            (outcome, files)
        });
        done.unwrap()
    });
    for (_, files) in others {
        first.1.iter().for_each(|(name, bytes)| assert!(files[name] == *bytes, "{what}: {name}"));
    }
    first.0
}

#[test]
fn each_filter_fits_forecasts_and_updates_alike() {
    let folder = readings();
    let bent = "fields.u.equation=u_t = D*u_xx - u^3 + noise(0.2, length=0.3)";
    let cases: [(&str, &[&str]); 4] = [
        ("exact", &[]),
        ("extended", &[bent]),
        ("low-rank", &["method.rank=3"]),
        ("ensemble", &["method.members=8"]),
    ];
    for (filter, settings) in cases {
        let problem = folder.problem(ROD).set(format!("method.filter={filter}"));
        let problem = settings.iter().fold(problem, |problem, &setting| problem.set(setting));
        let fit = assert_repeats(filter, |options| latentfem::fit(&problem, options));
        let (run, same) = (fit.run().unwrap(), folder.problem(""));
        assert_repeats(filter, |options| latentfem::predict(run, &same, Some(3.0), options));
        let more = same.set("data.log.file=more.csv");
        assert_repeats(filter, |options| latentfem::update(run, &more, None, options));
    }
}

#[test]
fn the_sampler_runs_alike() {
    let folder = Folder::new();
    let problem = folder.write("log.csv", "t,y\n0,1\n1,1.4\n").problem(
        "parameters.b = 'normal(0, 1)'
         fields.u = { equation = 'u_t = 0', initial = 'b' }
         data.log = { file = 'log.csv', observe.y = 'u + noise(1)' }
         method = { posterior = 'nuts', samples = 40, dt = 1, checks = false }",
    );
    let fit = assert_repeats("NUTS", |options| latentfem::fit(&problem, options));
    assert!(fit.summary.checks.contains_key("sampler"));
}

#[test]
fn simulations_run_alike_whether_exact_or_sampled() {
    let folder = readings();
    for equation in ["D*u_xx + noise(0.2)", "D*u_xx - u^3 + noise(0.2)"] {
        let problem = folder.problem(ROD).set(format!("fields.u.equation=u_t = {equation}"));
        let problem = problem.set("method.samples=30");
        assert_repeats(equation, |options| latentfem::simulate(&problem, options));
    }
}
