// One step of `adam.rs`, which also sums the gradient's parts and clears them.

struct Job {
    len: u32,
    parts: u32,
}

struct Pace {
    rate: f32,
    unbias_v: f32,
    // Of the prior on all weights but the first `free`.
    restraint: f32,
    free: u32,
}

@group(0) @binding(0) var<uniform> job: Job;
@group(0) @binding(1) var<uniform> pace: Pace;
@group(0) @binding(2) var<storage, read_write> weights: array<f32>;
@group(0) @binding(3) var<storage, read_write> gradient: array<f32>;
@group(0) @binding(4) var<storage, read_write> means: array<f32>;
@group(0) @binding(5) var<storage, read_write> squares: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let i = number(id) * 64u + thread;
    if i >= job.len {
        return;
    }
    var g = select(0.0, pace.restraint * weights[i], i >= pace.free);
    for (var at = i; at < job.parts * job.len; at += job.len) {
        g += gradient[at];
        gradient[at] = 0.0;
    }
    let moments = DECAYS * vec2f(means[i], squares[i]) + (1.0 - DECAYS) * vec2f(g, g * g);
    means[i] = moments.x;
    squares[i] = moments.y;
    weights[i] -= pace.rate * moments.x / (sqrt(moments.y * pace.unbias_v) + EPSILON);
}
