// Copies the listed frames out of the stock, as bits, since NaN marks a hidden pixel.

struct Job {
    frames: u32,
    len: u32,
    kept: u32,
}

@group(0) @binding(0) var<uniform> job: Job;
@group(0) @binding(1) var<storage, read> list: array<u32>;
@group(0) @binding(2) var<storage, read> stock: array<u32>;
@group(0) @binding(3) var<storage, read_write> chunk: array<u32>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let place = number(id) * 256u + thread;
    let frame = place / job.len;
    if frame < job.frames && list[frame] < job.kept {
        chunk[place] = stock[list[frame] * job.len + place % job.len];
    }
}
