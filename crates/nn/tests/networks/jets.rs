//! Jets against finite differences of a plain network.

use latentfem_nn::jet::{Jets, Mlp, Orders, Pass, Sink, TILE};
use latentfem_nn::{Real, simd_levels};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;

fn plain(mlp: &Mlp, weights: &[f64], point: [f64; 4]) -> Vec<f64> {
    mlp.layers().fold(point.to_vec(), |inputs, layer| {
        let is_last = layer.biases.end == weights.len();
        let rows = weights[layer.matrix].chunks(layer.inputs).zip(&weights[layer.biases]);
        let sums =
            rows.map(|(row, bias)| bias + row.iter().zip(&inputs).map(|(w, x)| w * x).sum::<f64>());
        sums.map(|sum| if is_last { sum } else { sum.tanh() }).collect()
    })
}

/// By central differences of fourth order.
fn derivative(function: &dyn Fn([f64; 4]) -> f64, point: [f64; 4], mut orders: Orders) -> f64 {
    const STEP: f64 = 0.01;
    let Some(variable) = orders.iter().position(|&order| order > 0) else { return function(point) };
    orders[variable] -= 1;
    let term = |(steps, weight): (f64, f64)| {
        let mut moved = point;
        moved[variable] += steps * STEP;
        weight * derivative(function, moved, orders) / (12.0 * STEP)
    };
    [(-2.0, 1.0), (-1.0, -8.0), (1.0, 8.0), (2.0, -1.0)].into_iter().map(term).sum()
}

fn systems() -> [Jets; 4] {
    [
        Jets::none(),
        Jets::new(&[[1, 0, 0, 0]], &[vec![([0, 1, 0, 0], 1.0), ([2, 0, 0, 0], -0.3)]]),
        Jets::new(&[[4, 0, 0, 0], [1, 1, 1, 1]], &[]),
        Jets::new(
            &[],
            &[vec![
                ([2, 2, 0, 0], 2.0),
                ([0, 4, 0, 0], 1.0),
                ([0, 0, 1, 0], 3.0),
                ([0, 1, 0, 0], 0.5),
            ]],
        ),
    ]
}

/// Every stream of every output, as `[stream][output][point]`.
fn run<T: Real>(pass: &mut Pass<T>, jets: &Jets, weights: &[f64], points: &[[f64; 4]]) -> Vec<f64> {
    pass.begin(jets, points.len());
    for input in 0..4 {
        pass.set_input(input, 0, &Vec::from_iter(points.iter().map(|point| point[input])));
        let unit: Orders = std::array::from_fn(|variable| u8::from(variable == input));
        for (index, stream) in jets.streams().iter().enumerate() {
            if let Some(&(_, slope)) = stream.iter().find(|term| term.0 == unit) {
                pass.set_input(input, index, &vec![slope; points.len()]);
            }
        }
    }
    pass.forward(jets, &Vec::from_iter(weights.iter().map(|&weight| T::of(weight))));
    let mut values = vec![0.0; jets.streams().len() * 2 * points.len()];
    for (index, out) in values.chunks_mut(points.len()).enumerate() {
        pass.output(index % 2, index / 2, out);
    }
    values
}

fn case(random: &mut Random) -> (Mlp, Vec<f64>, Vec<[f64; 4]>) {
    let mlp = Mlp::new(4, &[random.random_range(1..20), random.random_range(5..27)], 2);
    let weights = mlp.start(0.5, random);
    let points = (0..random.random_range(1..=TILE)).map(|_| [(); 4].map(|()| random.random()));
    (mlp, weights, points.collect())
}

#[test]
fn streams_are_the_derivatives() {
    let random = &mut Random::seed_from_u64(1);
    for (jets, level) in
        systems().iter().flat_map(|jets| simd_levels().into_iter().map(move |level| (jets, level)))
    {
        let (mlp, weights, points) = case(random);
        let double = run(&mut Pass::<f64>::at_level(&mlp, level), jets, &weights, &points);
        let single = run(&mut Pass::<f32>::at_level(&mlp, level), jets, &weights, &points);
        for (index, (found, rough)) in double.iter().zip(single).enumerate().step_by(7) {
            let (point, column) = (points[index % points.len()], index / points.len());
            let output = |point| plain(&mlp, &weights, point)[column % 2];
            let terms = jets.streams()[column / 2].iter();
            let wanted: f64 =
                terms.map(|&(orders, c)| c * derivative(&output, point, orders)).sum();
            let tolerance = if column < 2 { 1e-14 } else { 2e-5 };
            assert!((found - wanted).abs() < tolerance * (1.0 + wanted.abs()), "{found} {wanted}");
            assert!((found - rough).abs() < 2e-5 * (1.0 + wanted.abs()), "{found} {rough}");
        }
    }
}

#[test]
fn reverse_passes_match_finite_differences() {
    let random = &mut Random::seed_from_u64(2);
    for (jets, level) in
        systems().iter().flat_map(|jets| simd_levels().into_iter().map(move |level| (jets, level)))
    {
        let (mlp, weights, points) = case(random);
        let (pass, count) = (&mut Pass::<f64>::at_level(&mlp, level), points.len());
        let adjoints: Vec<f64> = run(pass, jets, &weights, &points)
            .iter()
            .map(|_| random.random_range(-1.0..1.0))
            .collect();
        let back = |pass: &mut Pass<f64>, sink: Sink<f64>| {
            run(pass, jets, &weights, &points);
            for (index, values) in adjoints.chunks(count).enumerate() {
                pass.set_adjoint(index % 2, index / 2, values);
            }
            pass.backward(jets, &weights, sink);
        };
        let (mut rows, mut gradient) = (vec![0.0; mlp.size() * TILE], vec![0.0; mlp.size()]);
        back(pass, Sink::Rows { values: &mut rows, stride: TILE });
        back(pass, Sink::GradientAndInputs);
        pass.take_gradient(&mut gradient);
        let mut by_input = vec![0.0; count];
        pass.input_adjoint(3, &mut by_input);

        let direction = mlp.start(1.0, random);
        let mut slopes = |along_weights: f64, along_input: f64| {
            let [up, down] = [1e-5, -1e-5].map(|step| {
                let moved =
                    weights.iter().zip(&direction).map(|(w, d)| w + step * along_weights * d);
                let points = points.iter().map(|&[a, b, c, d]| [a, b, c, d + step * along_input]);
                run(pass, jets, &Vec::from_iter(moved), &Vec::from_iter(points))
            });
            let own = |point| {
                (point..up.len())
                    .step_by(count)
                    .map(|i| adjoints[i] * (up[i] - down[i]) / 2e-5)
                    .sum()
            };
            (0..count).map(own).collect::<Vec<f64>>()
        };
        let close = |a: f64, b: f64| assert!((a - b).abs() < 1e-6 * (1.0 + b.abs()), "{a} {b}");
        let wanted = slopes(1.0, 0.0);
        close(gradient.iter().zip(&direction).map(|(g, d)| g * d).sum(), wanted.iter().sum());
        for (point, &wanted) in wanted.iter().enumerate() {
            close(rows.chunks(TILE).zip(&direction).map(|(row, d)| row[point] * d).sum(), wanted);
        }
        by_input.into_iter().zip(slopes(0.0, 1.0)).for_each(|(found, wanted)| close(found, wanted));
    }
}

#[test]
fn a_wider_network_can_hold_the_same_function() {
    let random = &mut Random::seed_from_u64(3);
    let (small, its_weights, points) = case(random);
    let large = Mlp::new(4, &[20, 30], 2);
    let mut weights = large.start(0.5, random);
    large.embed(&mut weights, &small, &its_weights);
    assert_eq!(plain(&large, &weights, points[0]), plain(&small, &its_weights, points[0]));
}
