// Ends each submission, to count those that ran.

@group(0) @binding(0) var<storage, read_write> tally: u32;

@compute @workgroup_size(1)
fn main() {
    tally += 1u;
}
