//! Straightening a rectangle that the camera saw at an angle.
//!
//! A point (u, v) of the unit square lies in the picture at (a u + b v + c) / (g u + h v + 1),
//! where a, b and c are points and the four corners fix all eight numbers.

use super::view::mean;

/// A frame's pixel averages this many samples along each side.
const SAMPLES: usize = 3;

pub(super) struct Quad([[f64; 2]; 4]);

fn cross(a: [f64; 2], b: [f64; 2]) -> f64 {
    a[0] * b[1] - a[1] * b[0]
}

impl Quad {
    /// `None` unless the corners go around a convex shape inside a picture of this size.
    pub fn new(corners: [[f64; 2]; 4], [height, width]: [usize; 2]) -> Option<Self> {
        let quad = Self(corners);
        let inside = |[x, y]: &[f64; 2]| {
            (0.0..=width as f64).contains(x) && (0.0..=height as f64).contains(y)
        };
        let turns = [0, 1, 2, 3].map(|i| cross(quad.edge(i), quad.edge(i + 1)));
        let convex = turns.iter().all(|turn| turn * turns[0] > 0.0);
        (convex && corners.iter().all(inside)).then_some(quad)
    }

    fn edge(&self, from: usize) -> [f64; 2] {
        [0, 1].map(|axis| self.0[(from + 1) % 4][axis] - self.0[from % 4][axis])
    }

    /// Left, top, width and height of the pixels that it touches.
    pub fn bounds(&self) -> [usize; 4] {
        let along = |axis: usize| self.0.iter().map(move |corner| corner[axis]);
        let low = [0, 1].map(|axis| along(axis).fold(f64::INFINITY, f64::min) as usize);
        let high = [0, 1].map(|axis| along(axis).fold(0.0, f64::max).ceil() as usize);
        [low[0], low[1], high[0] - low[0], high[1] - low[1]]
    }

    /// Its mean height and width.
    pub fn sides(&self) -> [f64; 2] {
        let length = |from| self.edge(from)[0].hypot(self.edge(from)[1]);
        [(length(1) + length(3)) / 2.0, (length(0) + length(2)) / 2.0]
    }

    fn point(&self, u: f64, v: f64) -> [f64; 2] {
        let [p0, p1, p2, p3] = self.0;
        let skew = [0, 1].map(|i| p0[i] - p1[i] + p2[i] - p3[i]);
        let (right, bottom) = ([0, 1].map(|i| p1[i] - p2[i]), [0, 1].map(|i| p3[i] - p2[i]));
        let [g, h] =
            [cross(skew, bottom), cross(right, skew)].map(|area| area / cross(right, bottom));
        [0, 1].map(|i| {
            let (a, b) = (p1[i] * (1.0 + g) - p0[i], p3[i] * (1.0 + h) - p0[i]);
            (a * u + b * v + p0[i]) / (g * u + h * v + 1.0)
        })
    }
}

pub(super) struct Warp {
    /// The height and width to which the quad's bounds are scaled first.
    pub input: [usize; 2],
    /// For each pixel of the frame, the input's pixels and their weights.
    taps: Vec<Vec<(usize, f64)>>,
}

impl Warp {
    pub fn new(quad: &Quad, size: [usize; 2]) -> Self {
        let ([left, top, width, height], sides) = (quad.bounds(), quad.sides());
        let zoom = SAMPLES as f64 * f64::max(size[0] as f64 / sides[0], size[1] as f64 / sides[1]);
        let input = [height, width].map(|side| (side as f64 * zoom.min(1.0)).ceil() as usize);
        let taps = |pixel: usize| {
            let mut taps: Vec<(usize, f64)> = Vec::new();
            for sample in 0..SAMPLES * SAMPLES {
                let unit = |index: usize, step: usize, side: usize| {
                    (index as f64 + (step as f64 + 0.5) / SAMPLES as f64) / side as f64
                };
                let u = unit(pixel % size[1], sample % SAMPLES, size[1]);
                let [x, y] = quad.point(u, unit(pixel / size[1], sample / SAMPLES, size[0]));
                for (row, down) in neighbours((y - top as f64) / height as f64, input[0]) {
                    for (column, across) in neighbours((x - left as f64) / width as f64, input[1]) {
                        let (at, weight) =
                            (row * input[1] + column, down * across / SAMPLES.pow(2) as f64);
                        match taps.iter_mut().find(|tap| tap.0 == at) {
                            Some(tap) => tap.1 += weight,
                            None => taps.push((at, weight)),
                        }
                    }
                }
            }
            taps
        };
        Self { input, taps: (0..size[0] * size[1]).map(taps).collect() }
    }

    pub fn apply(&self, values: &[f64], colours: usize) -> Vec<f64> {
        let sample = |taps: &[(usize, f64)], colour: usize| {
            let seen =
                taps.iter().map(|&(at, weight)| (weight * values[at * colours + colour], weight));
            mean(seen.filter(|(value, _)| value.is_finite()))
        };
        self.taps
            .iter()
            .flat_map(|taps| (0..colours).map(move |colour| sample(taps, colour)))
            .collect()
    }
}

/// The two pixels around a fraction of a side, with their weights in linear interpolation.
fn neighbours(fraction: f64, side: usize) -> [(usize, f64); 2] {
    let place = (fraction * side as f64 - 0.5).clamp(0.0, (side - 1) as f64);
    [(place as usize, 1.0 - place.fract()), (place.ceil() as usize, place.fract())]
}
