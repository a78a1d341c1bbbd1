//! Tests of the likelihood's gradient, through every layer, against central differences.

use crate::Problem;
use crate::infer::Coordinates;
use crate::input::{Needs, Study};
use crate::resolution::Resolution;
use crate::statespace::StateSpace;

/// Two runs of uneven steps with gaps. `values` become unknowns.
fn check(values: &str, model: &str) {
    let folder = tempfile::tempdir().unwrap();
    let row = |k: u32| {
        let (run, t) = (k / 60, f64::from(k % 60));
        let b = if k % 7 == 3 { String::new() } else { (0.3 * f64::from(k)).cos().to_string() };
        format!(
            "{run},{},{},{b},{}\n",
            0.05 * t + 0.01 * t.sin(),
            f64::from(k).sin(),
            (t / 9.0).sin()
        )
    };
    let rows: String = (0..120).map(row).collect();
    std::fs::write(folder.path().join("d.csv"), format!("run,t,a,b,edge\n{rows}")).unwrap();
    let learned = |pair: &str| format!("parameters.{})'\n", pair.replace('=', " = 'learn("));
    let parameters: String = values.split_whitespace().map(learned).collect();
    let text = format!("{parameters}data.d.file = 'd.csv'\n{model}");
    let study =
        Study::read(&Problem::from_text(text, folder.path()), Needs::Readings(None)).unwrap();
    let (channels, records) = (&study.evidence.channels, &study.evidence.records);
    let resolution = Resolution::first(&study, records, 7);
    let mut space = StateSpace::new(&study, channels, records, resolution).unwrap();
    let point = Coordinates::typical(study.problem());
    let score = space.exact().unwrap().score(&point, &space.all()).unwrap();

    const STEP: f64 = 1e-5;
    let assert_slope = |name: &str, found: f64, [below, above]: [f64; 2]| {
        let expected = (above - below) / (2.0 * STEP);
        assert!(expected.abs() > 1e-5, "{name} has no effect");
        assert!(
            (found - expected).abs() < 1e-5 * expected.abs() + 1e-6,
            "{name}: {found} is not {expected}"
        );
    };
    for (index, unknown) in study.problem().unknowns.iter().enumerate() {
        let shifted = |shift: f64| {
            let mut point = point.clone();
            point[index] += shift;
            space.log_likelihood(&point).unwrap()
        };
        assert_slope(&unknown.name, score.by_unknown[index], [-STEP, STEP].map(shifted));
    }
    for (record, reading) in [(0, 1), (0, 61), (1, 30), (1, 118)] {
        let value = space.readings_mut(record)[reading];
        let [below, above, _] = [-STEP, STEP, 0.0].map(|shift| {
            space.readings_mut(record)[reading] = value + shift;
            space.log_likelihood(&point).unwrap()
        });
        assert_slope("a reading", score.by_reading[record][reading], [below, above]);
    }
}

#[test]
fn heat_with_every_kind_of_unknown() {
    check(
        "k=0.2 layer=0.55 capacity=1.2 source=0.7 on=1.03 gain=0.9 loss=0.4 ambient=0.3 start=0.5 \
         spread=0.8 reach=0.25 level=0.6 length=0.3 place=0.37 offset=0.1 scale=1.1 sd=0.7",
        "domain.x = [0, 1]
         data.d.observe = { a = 'scale*u(x=place) + offset + noise(sd)', b = 'u_x(x=0.8) + noise(1)' }
         [fields.u]
         equation = '''capacity*u_t = d(k*(1 + step(x - layer))*u_x, x) + source*x*step(t - on)
                       + noise(level, length=length)'''
         initial = 'start*sin(3*x) + noise(spread, length=reach, matern=1.5)'
         boundary = { xmin = 'u = gain*d.edge', xmax = 'u_n = loss*(ambient - u)' }",
    );
}

#[test]
fn a_wave_with_a_noisy_boundary_and_a_random_push() {
    check(
        "c=0.8 damping=0.3 velocity=0.4 spread=0.5 level=0.6 jitter=0.2",
        "domain.x = [0, 1]\nrandom.push = 'normal(0, 1)'\nmethod.dt = 0.03
         data.d.observe = { a = 'u(x=0.3) + noise(1)', b = 'u_t(x=0.8) + noise(1)' }
         [fields.u]
         equation = 'u_tt = c^2*u_xx - damping*(1 + sin(t))*u_t + push + noise(level)'
         initial = 0\ninitial_t = 'velocity*x + noise(spread, length=0)'
         boundary = { xmin = 'u = d.edge + noise(jitter)', xmax = 'u_t + c*u_x = 0' }",
    );
}

#[test]
fn advection_on_a_ring() {
    check(
        "c=0.8 centre=0.4 level=0.6 length=0.2",
        "domain = { x = [0, 1], periodic = ['x'] }\nmethod.scheme = 'implicit-euler'
         data.d.observe = { a = 'u(x=0.95) + noise(1)', b = 'u(x=0.1*t) + noise(1)' }
         [fields.u]
         equation = 'u_t + c*u_x = noise(level, length=length)'
         initial = 'exp(-(x - centre)^2/0.1)'",
    );
}

#[test]
fn matrices() {
    check(
        "F=[[0.9,0.2],[-0.3,0.7]] L=[[0.5,0.1],[0.2,0.4]] B=[0.3,0.1] C=[1,0.5] m=[0.2,-0.1]",
        "data.d.observe = { a = 'C@s + noise(0.5)', b = 's[1] + noise(1)' }
         fields.s = { size = 2, equation = 'next(s) = F@s + B*d.edge + L@noise(1)', initial = 'm + noise(1)' }",
    );
}
