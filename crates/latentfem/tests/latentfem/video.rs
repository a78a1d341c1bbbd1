//! Fits to footage of known fields.

use std::f64::consts::TAU;
use std::fs::File;

use latentfem::{Interval, Options, Outcome, Problem, examples};
use latentfem_data::{NpzWriter, read_npz, write_npy};

use crate::support::{Folder, explained, interval, normals, values};

fn example(folder: &Folder, name: &str, settings: &[&str]) -> Outcome {
    let (example, options) = (examples::find(name).unwrap(), Options::default());
    let problem = example.write(&folder.path(""), &options).unwrap();
    let problem = settings.iter().copied().fold(problem, Problem::set);
    explained(&problem, example.run(&problem, &options))
}

fn predict(folder: &Folder, fitted: &Outcome, text: &str, until: Option<f64>) -> Outcome {
    let problem = folder.problem(text);
    explained(
        &problem,
        latentfem::predict(fitted.run().unwrap(), &problem, until, &Options::default()),
    )
}

#[track_caller]
fn assert_found(outcome: &Outcome, name: &str, truth: f64, tolerance: f64) {
    let Interval { estimate, low, high, .. } = &outcome.summary.parameters[name];
    let [estimate, low, high] = [estimate, low, high].map(|value| value.as_f64().unwrap());
    assert!((estimate / truth - 1.0).abs() < tolerance, "{name} is {estimate}");
    assert!(low < truth && truth < high && high - low < 0.1 * truth, "{name} is {low} to {high}");
}

/// The relative error of `u`, and the share of the truth inside its band.
fn score(outcome: &Outcome, truth: &[f64]) -> (f64, f64) {
    let (means, sds) = (values(outcome, "u_mean"), values(outcome, "u_sd"));
    assert_eq!(means.len(), truth.len());
    let errors = means.iter().zip(truth).map(|(mean, truth)| mean - truth);
    let inside = errors.clone().zip(sds).filter(|(error, sd)| error.abs() <= 1.96 * sd).count();
    (norm(errors) / norm(truth.iter().copied()), inside as f64 / truth.len() as f64)
}

fn norm(values: impl Iterator<Item = f64>) -> f64 {
    values.map(|value| value * value).sum::<f64>().sqrt()
}

fn truth(folder: &Folder) -> Vec<f64> {
    read_npz(folder.path("truth.npz")).unwrap().into_iter().find(|array| array.0 == "u").unwrap().2
}

fn warnings(outcome: &Outcome) -> Vec<&str> {
    outcome.summary.warnings.iter().map(|warning| &warning.code[..]).collect()
}

/// A field that travels at speed 4 round a ring of length 3, at 32 places in each frame.
fn travelling(frames: usize, start: impl Fn(f64) -> f64) -> Vec<f64> {
    let at = |index: usize| 3.0 * (index % 32) as f64 / 32.0 - 0.04 * (index / 32) as f64;
    (0..32 * frames).map(|index| start(at(index))).collect()
}

fn bump(x: f64, width: f64) -> f64 {
    (-((x + 1.5).rem_euclid(3.0) - 1.5).powi(2) / width).exp()
}

/// Frames of 32 rows, from a pixel's height above the curve.
fn film<const COLOURS: usize>(field: &[f64], paint: impl Fn(f64) -> [f64; COLOURS]) -> Vec<f64> {
    let above =
        |profile: &[f64], pixel: usize| (31.5 - (pixel / 32) as f64) / 32.0 - profile[pixel % 32];
    field
        .chunks(32)
        .flat_map(|profile| (0..1024).flat_map(|pixel| paint(above(profile, pixel))))
        .collect()
}

fn save(folder: &Folder, name: &str, shape: &[usize], pixels: Vec<f64>) {
    let mut file = NpzWriter::new(File::create(folder.path(name)).unwrap());
    file.add("frames", shape, pixels).unwrap();
    file.finish().unwrap();
}

const RING: &str = r#"
    domain = { x = [0, 3], periodic = ["x"] }
    parameters.c = "uniform(1, 8)"
    fields.u = { equation = "u_t + c*u_x = noise()", initial = "noise(0.5, length=0.15)" }
    data.clips = { file = "new.npz", dt = 0.01, observe.frames = "decode(u)" }
    method.cells = 32
"#;

/// After a training that is cut short, from priors that span a factor of ten or more.
#[track_caller]
fn assert_near(outcome: &Outcome, name: &str, truth: f64) {
    let [_, estimate, _] = interval(outcome, name);
    assert!((estimate / truth - 1.0).abs() < 0.08, "{name} is {estimate}");
}

#[test]
fn solitons_give_the_constants_of_their_equation() {
    let folder = Folder::new();
    let fitted = example(&folder, "kdv-video", &["method.video.epochs=150", "method.cells=24"]);
    for (name, truth) in [("a", 6.0), ("b", 0.025)] {
        assert_near(&fitted, name, truth);
        let [low, _, high] = interval(&fitted, name);
        assert!(low < truth && truth < high, "{name} is {low} to {high}");
    }
}

#[test]
fn a_plate_is_read_from_above() {
    let folder = Folder::new();
    let settings = [
        "method.video.epochs=10",
        "method.cells=10",
        "output.x=[0.25]",
        "output.y=[0.25]",
        "output.t=[1]",
    ];
    let fitted = example(&folder, "heat-above", &settings);
    assert_near(&fitted, "D", 0.02);
    let starts = std::fs::read_to_string(folder.path("starts.csv")).unwrap();
    let heat = |line: &str| {
        let row = Vec::from_iter(line.split(',').map(|cell| cell.parse::<f64>().unwrap()));
        let decay = |modes: f64| (-0.005 * TAU * TAU * modes).exp();
        row[1] / 2.0 * decay(2.0) + (row[2] + row[3]) / 2f64.sqrt() * decay(5.0)
    };
    let (error, _) = score(&fitted, &Vec::from_iter(starts.lines().skip(1).map(heat)));
    assert!(error < 0.025, "{error}");
}

#[test]
fn a_trained_encoder_reads_new_shapes_with_no_start_and_forecasts_them() {
    let folder = Folder::new();
    let fitted = example(&folder, "wave", &[]);
    assert_found(&fitted, "c", 4.0, 0.01);
    assert_eq!(warnings(&fitted), [""; 0]);

    let shape = |m: f64| move |x: f64| 0.8 * bump(x - m, 0.07) + 0.5 * bump(x - m - 1.3, 0.16);
    let clips = |frames| {
        Vec::from_iter((0..10).flat_map(|clip| travelling(frames, shape(0.29 * f64::from(clip)))))
    };
    save(&folder, "new.npz", &[10, 40, 32, 32], film(&clips(40), |above| [f64::from(above < 0.0)]));
    let read = predict(&folder, &fitted, RING, None);
    let (error, coverage) = score(&read, &clips(40));
    assert!(error < 0.03 && (0.9..0.999).contains(&coverage), "{error} {coverage}");
    assert!(score(&predict(&folder, &read, "", Some(0.59)), &clips(60)).0 < 0.04);

    save(&folder, "new.npz", &[10, 40, 32, 32], film(&clips(40), |above| [f64::from(above > 0.0)]));
    assert_eq!(warnings(&predict(&folder, &fitted, RING, None)), ["unfamiliar-footage"]);
}

#[test]
fn one_clip_gives_the_speed_and_says_what_it_cannot_give() {
    let fitted = example(&Folder::new(), "wave-one-clip", &[]);
    assert_found(&fitted, "c", 4.0, 0.01);
    assert_eq!(warnings(&fitted), ["unanchored"]);
}

/// A fit to so many frames of one bump that travels at speed 4, with these settings.
fn glimpse(frames: usize, settings: &[&str]) -> Outcome {
    let (folder, field) = (Folder::new(), travelling(frames, |x| bump(x - 0.55, 0.1)));
    save(&folder, "new.npz", &[frames, 32, 32], film(&field, |above| [f64::from(above < 0.0)]));
    let problem = settings.iter().copied().fold(folder.problem(RING), Problem::set);
    explained(&problem, latentfem::fit(&problem, &Options::default()))
}

#[test]
fn three_frames_leave_the_speed_open() {
    let fitted = glimpse(3, &[]);
    let [low, _, high] = interval(&fitted, "c");
    assert!(low < 3.5 && high > 5.0, "{low} to {high}");
    assert_eq!(warnings(&fitted), ["unanchored", "short-footage"]);
}

#[test]
fn a_speed_beyond_its_prior_is_named() {
    let fitted = glimpse(30, &["parameters.c=uniform(1, 3.8)", "method.video.epochs=60"]);
    assert!(warnings(&fitted).contains(&"at-bound"), "{:?}", interval(&fitted, "c"));
}

#[test]
fn a_sensor_anchors_a_coloured_line_with_gaps() {
    let (folder, mut noise) = (Folder::new(), normals(1));
    let start = |x: f64| 0.5 + 0.25 * (TAU * x / 3.0).sin() + 0.15 * (TAU * x / 1.5 + 1.0).cos();
    let field = travelling(150, start);
    let mut pixels = film(&field, |above| {
        [0.9, 0.5, -0.2].map(|ink| 0.3 + 0.6 * ink * (-(above / 0.05).powi(2)).exp())
    });
    for (index, pixel) in pixels.chunks_mut(3).enumerate() {
        if (20..24).contains(&(index % 32)) || index / 1024 % 7 == 2 {
            pixel.fill(f64::NAN);
        }
    }
    save(&folder, "new.npz", &[150, 32, 32, 3], pixels);
    // In kelvin, so that the picture gives no hint of the units.
    let kelvin: Vec<f64> = field.iter().map(|value| 280.0 + 20.0 * value).collect();
    folder.table(
        "probe.csv",
        "t,probe",
        (0..75).map(|row| [0.02 * row as f64, kelvin[64 * row + 8] + 0.02 * noise()]),
    );
    let sensor =
        r#"data.probe = { file = "probe.csv", observe.probe = "u(x=0.75) + noise(0.02)" }"#;
    let fitted = folder
        .fit(&(RING.replace("noise(0.5, length=0.15)", "300 + noise(30, length=0.3)") + sensor));
    assert_found(&fitted, "c", 4.0, 0.01);
    let (error, coverage) = score(&fitted, &kelvin);
    assert!(error * 290.0 < 0.2 && coverage > 0.85, "{} K, {coverage}", error * 290.0);
    assert_eq!(warnings(&fitted), [""; 0]);
}

#[test]
fn heat_and_a_string_give_their_constants() {
    let places = Vec::from_iter((0..32).map(|column| (f64::from(column) + 0.5) / 32.0));
    for (name, constant, value) in [("heat", "D", 0.1), ("string", "c", 2.0)] {
        let folder = Folder::new();
        let fitted =
            example(&folder, name, &[&format!("output.x={places:?}"), "method.video.epochs=12"]);
        assert_found(&fitted, constant, value, 0.02);
        let (error, coverage) = score(&fitted, &truth(&folder));
        assert!(error < 0.03 && coverage > 0.9, "{name}: {error} {coverage}");
    }
}

#[test]
fn the_video_corrects_a_wrong_equation() {
    let folder = Folder::new();
    let fitted = example(&folder, "wave-misspecified", &["method.cells=32"]);
    let (error, coverage) = score(&fitted, &truth(&folder));
    assert!(error < 0.06 && coverage > 0.9, "{error} {coverage}");
    let check = |name: &str| fitted.summary.checks["held_out_frames"][name].as_f64().unwrap();
    assert!(check("forecast") < 0.7 * check("physics_only"));
}

#[test]
fn a_pendulum_gives_its_length() {
    let fitted = example(&Folder::new(), "pendulum", &["method.video.epochs=150"]);
    assert_found(&fitted, "L", 0.5, 0.01);
}

#[test]
fn changing_light_and_a_passer_by_do_not_hide_the_motion() {
    let (folder, mut noise) = (Folder::new(), normals(2));
    let pixel = |index: usize| {
        let (t, y, x) =
            ((index / 288) as f64 / 25.0, (index / 24 % 12) as f64, (index % 24) as f64);
        let bob = (-((x - 11.5 - 8.0 * (5.0 * t).cos()).powi(2) + (y - 8.0).powi(2)) / 3.0).exp();
        let wall = if y < 5.0 && (x - 12.0 * (t - 2.0)).abs() < 3.0 {
            0.1
        } else {
            0.4 + 0.1 * (x + 2.0 * y).sin()
        };
        (wall + 0.3 * bob) * (1.0 + 0.15 * (0.8 * t).sin()) + 0.01 * noise()
    };
    save(&folder, "new.npz", &[200, 12, 24], (0..200 * 288).map(pixel).collect());
    let fitted = folder.fit(
        r#"
        parameters.w = "loguniform(1, 30)"
        fields.s = { equation = "s_tt = -w^2*s + noise()", initial = "noise(1)", initial_t = "noise(10)" }
        data.clips = { file = "new.npz", dt = 0.04, observe.frames = "decode(s)" }
        method.video.epochs = 300
        "#,
    );
    assert_found(&fitted, "w", 5.0, 0.01);
}

#[test]
fn nor_does_a_background_that_wanders_as_a_compressed_one_does() {
    let (folder, mut noise) = (Folder::new(), normals(3));
    let mut wall = [0.3; 288];
    let pixel = |index: usize| {
        let (t, y, x) =
            ((index / 288) as f64 / 25.0, (index / 24 % 12) as f64, (index % 24) as f64);
        wall[index % 288] += 0.006 * noise();
        let bob = (-((x - 11.5 - 7.0 * (3.7 * t).cos()).powi(2) + (y - 6.0).powi(2)) / 14.0).exp();
        wall[index % 288] + 0.4 * bob
    };
    save(&folder, "new.npz", &[250, 12, 24], (0..250 * 288).map(pixel).collect());
    let fitted = folder.fit(
        r#"
        parameters.w = "uniform(1, 10)"
        fields.s = { equation = "s_tt = -w^2*s + noise()", initial = "noise(1)", initial_t = "noise(4)" }
        data.clips = { file = "new.npz", dt = 0.04, observe.frames = "decode(s)" }
        method.video.epochs = 20
        "#,
    );
    assert_near(&fitted, "w", 3.7);
}

#[test]
fn bands_widen_where_the_sensor_never_met_the_value() {
    let folder = Folder::new();
    let field = travelling(30, |x| bump(x, 0.4));
    let mut pixels = vec![f64::NAN; 30 * 1024];
    pixels.extend(film(&field, |above| [(0.5 - 32.0 * above).clamp(0.0, 1.0)]));
    save(&folder, "new.npz", &[2, 30, 32, 32], pixels);
    folder.table(
        "probe.csv",
        "run,t,probe",
        (0..30).map(|row| [1.0, 0.01 * row as f64, field[32 * row + 8]]),
    );
    let sensor =
        r#"data.probe = { file = "probe.csv", observe.probe = "u(x=0.75) + noise(0.005)" }"#;
    let fitted = folder.fit(&(RING.to_owned() + sensor));
    assert_found(&fitted, "c", 4.0, 0.01);
    let [means, sds] = ["u_mean", "u_sd"].map(|name| values(&fitted, name).split_off(field.len()));
    let inside = (0..field.len()).filter(|&at| (means[at] - field[at]).abs() <= 1.96 * sds[at]);
    assert!(inside.count() * 100 > 85 * field.len());
}

#[test]
fn the_published_models_learn_and_make_their_pictures() {
    let few = ["method.video.epochs=1", "domain.t=[0, 0.11]"];
    let cases: [(&str, &[&str], &str); 10] = [
        ("ball", &["method.video.epochs=2"], "latent manifold"),
        (
            "ball",
            &[
                "method.video.epochs=2",
                "method.video.network=mlp",
                "method.video.likelihood=gaussian",
            ],
            "latent manifold",
        ),
        ("circling", &["method.video.epochs=2", "domain.t=[0, 9]"], "Latent value 3"),
        ("wave-published", &few, "Physics alone"),
        ("wave-speed", &few, "From the first quarter"),
        ("wave-uninformed", &few, "Overlaid"),
        ("wave-above-published", &few, "Held-out frames"),
        ("wave-above-linear", &few, "Estimate"),
        ("wave-above", &few, "Footage"),
        ("wave-noisy", &few, "Standard deviation"),
    ];
    for (name, settings, picture) in cases {
        let fitted = example(&Folder::new(), name, settings);
        assert!(fitted.html().unwrap().contains(picture), "{name}");
        let training = |key: &str| fitted.summary.checks["training"][key].as_f64().unwrap();
        assert!(training("train_elbo") > training("first_elbo"), "{name}");
        // So short a training leaves a dense encoder far from the known starts.
        let misread = [("wave-published", "rough-field"), ("wave-uninformed", "wrong-field")];
        if let Some((_, code)) = misread.iter().find(|own| own.0 == name) {
            assert!(warnings(&fitted).contains(code), "{name}");
        }
    }
    assert!(
        example(&Folder::new(), "wave-schemes", &[]).html().unwrap().contains("Explicit Euler")
    );
}

#[test]
fn a_resumed_fit_ends_where_a_whole_one_does_on_any_threads() {
    let folder = Folder::new();
    let pixels = film(&travelling(130, |x| bump(x, 0.2)), |above| [f64::from(above < 0.0)]);
    save(&folder, "new.npz", &[130, 32, 32], pixels);
    folder.write(
        "p.toml",
        RING.replace("method.cells = 32", "method = { cells = 16, video.epochs = 70 }"),
    );
    // The library leaves its last checkpoint behind, as an interrupted command does.
    let options =
        Options { checkpoint: Some(folder.path("resumed.checkpoint")), ..Options::default() };
    latentfem::fit(&Problem::open(folder.path("p.toml")).unwrap(), &options).unwrap();
    assert!(
        folder.run("fit p.toml --out resumed --threads 3").stderr.contains("from the checkpoint")
    );
    assert!(!folder.path("resumed.checkpoint").exists());
    folder.succeed("fit p.toml --out whole --threads 1");
    folder.succeed("fit p.toml --out other --seed 1");
    let bytes = |run: &str, name: &str| std::fs::read(folder.path(run).join(name)).unwrap();
    for name in ["weights.safetensors", "fields.npz"] {
        assert!(
            bytes("resumed", name) == bytes("whole", name)
                && bytes("other", name) != bytes("whole", name)
        );
    }
    folder.succeed("predict whole p.toml --out again");
    assert!(bytes("again", "fields.npz") == bytes("whole", "fields.npz"));
    folder.succeed("predict whole --until 2 --out later");
    assert!(bytes("later", "animation.gif").starts_with(b"GIF89a"));
}

#[test]
fn so_does_one_in_lessons_and_a_checkpoint_of_other_frames_is_left_alone() {
    let folder = Folder::new();
    // More than one window, so that a state is handed on.
    let write = |width: f64| {
        let field = travelling(120, |x| bump(x, width));
        save(&folder, "new.npz", &[120, 32, 32], film(&field, |above| [f64::from(above < 0.0)]));
    };
    let method = "method = { cells = 8, dt = 0.01, filter = 'extended', video.epochs = 45 }";
    let text = RING.replace("method.cells = 32", method).replace("length=0.15", "length=0.4");
    write(0.4);
    folder.write("p.toml", text.replace("noise()", "noise(0.1)"));
    let options = Options { checkpoint: Some(folder.path("a.checkpoint")), ..Options::default() };
    latentfem::fit(&Problem::open(folder.path("p.toml")).unwrap(), &options).unwrap();
    std::fs::copy(folder.path("a.checkpoint"), folder.path("c.checkpoint")).unwrap();
    let resumes = |more| folder.run(&format!("fit p.toml {more}")).stderr.contains("checkpoint");
    assert!(resumes("--out a --threads 3") && !resumes("--out b --threads 1"));
    assert_eq!(folder.array("a", "u_mean"), folder.array("b", "u_mean"));
    let bound = |run| folder.summary(run)["checks"]["training"]["train_elbo"].as_f64().unwrap();
    assert_eq!(bound("a"), bound("b"));
    write(0.5);
    assert!(!resumes("--out c") && folder.path("c").exists());
}

#[test]
fn footage_that_cannot_be_fitted_is_refused() {
    let folder = Folder::new();
    write_npy(File::create(folder.path("line.npy")).unwrap(), &[64], &[0; 64]).unwrap();
    save(&folder, "new.npz", &[12, 32, 32], vec![0.5; 12 * 1024]);
    folder.write("p.toml", RING);
    for (setting, words) in [
        ("data.clips.file=line.npy", "line.npy"),
        ("method.video.network=objects", "leave this key out"),
        ("domain.t=[5,6]", "no readings"),
        ("data.clips.observe.frames=decode(1)", "reads no field"),
        ("method.cells=32", "nothing moves"),
    ] {
        let exit = folder.run(&format!("fit p.toml --out run --set {setting}"));
        assert!(exit.status == 2 && exit.stderr.contains(words), "{exit:?}");
        assert!(!folder.path("run").exists());
    }
}
