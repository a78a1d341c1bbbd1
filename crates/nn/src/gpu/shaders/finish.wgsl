// The operands of a contraction or a fold, and what becomes of a finished sum.

struct Job {
    // For a fold, the threads that share each sum.
    tasks: u32,
    slices: u32,
    b_start: u32,
    c_start: u32,
    c_len: u32,
    finish: u32,
    bias_start: u32,
    biases: u32,
}

const ADD = 1u;
const GATE = 2u;
const BIAS = 3u;
const RELU = 4u;

@group(0) @binding(0) var<uniform> job: Job;
@group(0) @binding(1) var<storage, read> a: array<f32>;
@group(0) @binding(2) var<storage, read> b: array<f32>;
@group(0) @binding(3) var<storage, read_write> c: array<f32>;

fn finish(place: u32, column: u32, sum: f32) {
    let at = job.c_start + place;
    var value = sum;
    if job.finish >= BIAS {
        value += b[job.bias_start + column];
        value = select(value, 0.0, job.finish == RELU && value < 0.0);
    } else if job.finish >= ADD {
        let old = c[at];
        value = select(select(0.0, sum, old > 0.0), old + sum, job.finish == ADD);
    }
    c[at] = value;
}
