// Replaces each value of the frames by its gradient, given that of the keypoints.

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let place = number(id) * 256u + thread;
    let pixels = job.height * job.width;
    let frame = place / job.channels / pixels;
    if frame < job.frames {
        let own = frame * job.channels + place % job.channels;
        let softmax = softmaxes[own];
        let away = position(place / job.channels % pixels) - softmax.point;
        let value = made[place];
        let share = exp(value - softmax.peak) / softmax.mass;
        let slope = share * dot(away, vec2f(given[2u * own], given[2u * own + 1u]));
        made[place] = select(0.0, slope, job.gated == 0u || value > 0.0);
    }
}
