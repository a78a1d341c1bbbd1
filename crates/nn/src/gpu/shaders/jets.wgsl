// A workgroup takes 16 points through every layer, 64 neurons at a time. A thread holds all the
// streams of four neurons at one point, and so applies the rule for tanh as soon as it has its sums.

struct Job {
    points: u32,
    layers: u32,
}

// In the direction of travel.
struct Layer {
    source: u32,
    depth: u32,
    result: u32,
    width: u32,
    matrix: u32,
    // Going forward, where the biases lie; going back, the values whose adjoints are the result.
    beside: u32,
    is_hidden: u32,
}

@group(0) @binding(0) var<uniform> job: Job;
@group(0) @binding(1) var<storage, read> layers: array<Layer>;
@group(0) @binding(2) var<storage, read> weights: array<f32>;
// A layer reads what other threads wrote here for the one before.
@group(0) @binding(3) @coherent var<storage, read_write> values: array<f32>;

// Eight terms of the sums: by term and point, and by term and four neurons.
var<workgroup> sources: array<array<array<vec4f, PACKS>, 17>, 8>;
var<workgroup> factors: array<array<vec4f, 17>, 8>;

// The sums, what tanh makes of them, and its slope. Going back, h is replaced by the adjoint.
var<private> z: array<vec4f, STREAMS>;
var<private> h: array<vec4f, STREAMS>;
var<private> s: array<vec4f, STREAMS>;

// The last stands in for any beyond it.
fn four_neurons(layer: Layer, first: u32) -> vec4u {
    return min(first + vec4u(0u, 1u, 2u, 3u), vec4u(layer.width - 1u));
}

fn four_weights(at: vec4u) -> vec4f {
    return vec4f(weights[at.x], weights[at.y], weights[at.z], weights[at.w]);
}

fn four_values(at: vec4u) -> vec4f {
    return vec4f(values[at.x], values[at.y], values[at.z], values[at.w]);
}

// Half of the threads fetch weights, and half the values of the layer before.
fn fetch(layer: Layer, thread: u32, first_point: u32, first_neuron: u32, first_term: u32) {
    let lane = thread % 8u;
    let own = thread / 8u % 16u;
    let term = first_term + lane;
    if thread < 128u {
        var found = vec4f();
        if term < layer.depth {
            let neurons = four_neurons(layer, first_neuron + 4u * own);
            let at = select(neurons * layer.depth + term, neurons + term * layer.width, BACKWARD);
            found = four_weights(layer.matrix + at);
        }
        factors[lane][own] = found;
    } else {
        var found = array<vec4f, PACKS>();
        if term < layer.depth && first_point + own < job.points {
            let at = layer.source + (first_point + own) * layer.depth + term;
            found[#s / 4][#s % 4] = values[at + #su * job.points * layer.depth];
        }
        sources[lane][own][#p] = found[#p];
    }
}

fn multiply(term: u32, own: vec2u) {
    let factor = factors[term][own.x];
    let source = sources[term][own.y];
    z[#s] += source[#s / 4][#s % 4] * factor;
}

// The built-in overflows on some drivers.
fn squash(x: vec4f) -> vec4f {
    let small = exp(-2.0 * abs(x));
    return sign(x) * (1.0 - small) / (1.0 + small);
}

fn finish(layer: Layer, point: u32, first: u32) {
    let neurons = four_neurons(layer, first);
    let row = point * layer.width;
    let stream = job.points * layer.width;
    if !BACKWARD {
        z[0] += four_weights(layer.beside + neurons);
    }
    if layer.is_hidden == 0u {
        h[#s] = z[#s];
    } else if BACKWARD {
        h[#s] = four_values(layer.beside + #su * stream + row + neurons);
        backward_rule();
    } else {
        h[0] = squash(z[0]);
        forward_rule();
    }
    for (var j = 0u; j < 4u && first + j < layer.width; j++) {
        { let four = h[#s]; values[layer.result + #su * stream + row + first + j] = four[j]; }
    }
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let first_point = number(id) * 16u;
    let own = vec2u(thread % 16u, thread / 16u);
    for (var index = 0u; index < job.layers; index++) {
        let layer = layers[index];
        for (var neuron = 0u; neuron < layer.width; neuron += 64u) {
            let is_wanted = first_point + own.y < job.points && neuron + 4u * own.x < layer.width;
            z[#s] = vec4f();
            for (var term = 0u; term < layer.depth; term += 8u) {
                fetch(layer, thread, first_point, neuron, term);
                workgroupBarrier();
                if is_wanted {
                    multiply(0u, own); multiply(1u, own); multiply(2u, own); multiply(3u, own);
                    multiply(4u, own); multiply(5u, own); multiply(6u, own); multiply(7u, own);
                }
                workgroupBarrier();
            }
            if is_wanted {
                finish(layer, first_point + own.y, neuron + 4u * own.x);
            }
        }
        storageBarrier();
    }
}
