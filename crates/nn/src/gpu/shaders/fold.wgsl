// Adds up the slices of a sum. Several lanes share each value where there are many.

var<workgroup> sums: array<f32, 256>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let lanes = job.tasks;
    let abreast = 256u / lanes;
    let lane = thread / abreast;
    let place = number(id) * abreast + thread % abreast;
    var sum = 0.0;
    for (var slice = lane; slice < job.slices && place < job.c_len; slice += lanes) {
        sum += a[slice * job.c_len + place];
    }
    sums[thread] = sum;
    workgroupBarrier();
    if lane == 0u && place < job.c_len {
        for (var other = 1u; other < lanes; other++) {
            sum += sums[other * abreast + thread];
        }
        finish(place, place % job.biases, sum);
    }
}
