// The operands of the spatial softmax of `keypoints.rs`, in either direction.

struct Job {
    frames: u32,
    height: u32,
    width: u32,
    channels: u32,
    gated: u32,
}

struct Softmax {
    peak: f32,
    // The sum of exp(value - peak).
    mass: f32,
    point: vec2f,
}

@group(0) @binding(0) var<uniform> job: Job;
@group(0) @binding(1) var<storage, read> given: array<f32>;
@group(0) @binding(2) var<storage, read_write> made: array<f32>;
@group(0) @binding(3) var<storage, read_write> softmaxes: array<Softmax>;

fn position(pixel: u32) -> vec2f {
    let last = vec2f(vec2u(job.width, job.height) - 1u);
    return (2.0 * vec2f(vec2u(pixel % job.width, pixel / job.width)) - last) / max(last, vec2f(1.0));
}
