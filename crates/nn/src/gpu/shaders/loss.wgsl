// The pixel losses of `likelihood.rs`. Each output is replaced by its gradient.

struct Job {
    count: u32,
    channels: u32,
    likelihood: u32,
}

const SQUARED = 0u;
const BERNOULLI = 1u;
const LINEAR = 2u;

@group(0) @binding(0) var<uniform> job: Job;
// As bits, for a compiler may assume that no float is NaN.
@group(0) @binding(1) var<storage, read> targets: array<u32>;
@group(0) @binding(2) var<storage, read_write> outputs: array<f32>;
@group(0) @binding(3) var<storage, read_write> losses: array<f32>;

var<workgroup> sums: array<f32, 64>;

struct Logistic {
    p: f32,
    slope: f32,
    softplus: f32,
}

fn logistic(z: f32) -> Logistic {
    let e = exp(-abs(z));
    let larger = 1.0 / (1.0 + e);
    let smaller = e * larger;
    // A GPU's logarithm has few digits near 1, and ln(1 + e) = 2 atanh(u).
    let u = e / (e + 2.0);
    let v = u * u;
    let series = 1.0 + v * (1.0 / 3.0 + v * (0.2 + v * (1.0 / 7.0 + v * (1.0 / 9.0 + v / 11.0))));
    return Logistic(select(smaller, larger, z > 0.0), larger * smaller, 2.0 * u * series + max(z, 0.0));
}

fn differentiate(index: u32) -> f32 {
    let is_seen = (targets[index] & 0x7fffffffu) <= 0x7f800000u;
    let y = bitcast<f32>(select(0u, targets[index], is_seen));
    let is_gaussian = job.likelihood > LINEAR;
    let at = index + select(0u, index / job.channels * job.channels, is_gaussian);
    let z = outputs[at];
    let mean = logistic(z);
    let error = mean.p - y;
    // The loss, and its derivative by z.
    var found: vec2f;
    switch job.likelihood {
        case SQUARED: { found = vec2f(error * error, 2.0 * error * mean.slope); }
        case BERNOULLI: { found = vec2f(mean.softplus - y * z, error); }
        case LINEAR: { found = vec2f((z - y) * (z - y), 2.0 * (z - y)); }
        default: {
            let excess = logistic(outputs[at + job.channels] - LEAST_LOG_VARIANCE);
            let log_variance = excess.softplus + LEAST_LOG_VARIANCE;
            let pull = error * exp(-log_variance);
            outputs[at + job.channels] = select(0.0, 0.5 * (1.0 - pull * error) * excess.p, is_seen);
            found = vec2f(0.5 * (pull * error + log_variance + LN_TAU), pull * mean.slope);
        }
    }
    outputs[at] = select(0.0, found.y, is_seen);
    return select(0.0, found.x, is_seen);
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let first = number(id) * BLOCK;
    var sum = 0.0;
    for (var index = first + thread; index < min(first + BLOCK, job.count); index += 64u) {
        sum += differentiate(index);
    }
    sums[thread] = sum;
    workgroupBarrier();
    if thread == 0u && first < job.count {
        for (var other = 1u; other < 64u; other++) {
            sum += sums[other];
        }
        losses[number(id)] = sum;
    }
}
