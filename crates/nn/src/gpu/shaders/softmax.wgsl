// A workgroup finds the keypoints of eight channels of a frame, with 32 lanes for each. Until the
// end, a point is weighted by its mass.

var<workgroup> parts: array<Softmax, 256>;

fn merge(one: Softmax, other: Softmax) -> Softmax {
    let peak = max(one.peak, other.peak);
    let scales = exp(vec2f(one.peak, other.peak) - peak);
    let mass = scales.x * one.mass + scales.y * other.mass;
    return Softmax(peak, mass, scales.x * one.point + scales.y * other.point);
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let eights = (job.channels + 7u) / 8u;
    let frame = number(id) / eights;
    let channel = number(id) % eights * 8u + thread % 8u;
    let pixels = job.height * job.width;
    let is_wanted = frame < job.frames && channel < job.channels;
    let start = frame * pixels * job.channels + channel;
    var sum = Softmax();
    if is_wanted {
        sum.peak = given[start];
        for (var pixel = thread / 8u; pixel < pixels; pixel += 32u) {
            sum = merge(sum, Softmax(given[start + pixel * job.channels], 1.0, position(pixel)));
        }
    }
    parts[thread] = sum;
    workgroupBarrier();
    if is_wanted && thread < 8u {
        for (var other = thread + 8u; other < 256u; other += 8u) {
            sum = merge(sum, parts[other]);
        }
        sum.point /= sum.mass;
        let own = frame * job.channels + channel;
        softmaxes[own] = sum;
        made[2u * own] = sum.point.x;
        made[2u * own + 1u] = sum.point.y;
    }
}
