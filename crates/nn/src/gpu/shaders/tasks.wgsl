// Which part of a contraction a task has: TALL rows by WIDE columns, over one slice of the steps.

struct Group {
    // The number of the first task after its own.
    end: u32,
    rows: u32,
    steps: u32,
    columns: u32,
    // Where its pixels lie in the table. Its taps follow them.
    entry: u32,
    pixels: u32,
    repeat_strides: vec2u,
    channel_stride: u32,
    column_stride: u32,
    channels: u32,
    ones: u32,
}

struct Task {
    group: Group,
    row: u32,
    column: u32,
    slice: u32,
    first_step: u32,
    end_step: u32,
}

@group(0) @binding(4) var<storage, read> groups: array<Group>;
@group(0) @binding(5) var<storage, read> table: array<vec2u>;

const FOUR = vec4u(0u, 1u, 2u, 3u);

fn locate(number: u32) -> Task {
    var which = 0u;
    var first = 0u;
    while groups[which].end <= number {
        first = groups[which].end;
        which++;
    }
    let group = groups[which];
    let across = (group.columns + WIDE - 1u) / WIDE;
    let down = (group.rows + TALL - 1u) / TALL;
    let band = (number - first) / across;
    let slice = band / down;
    let share = ((group.steps + job.slices - 1u) / job.slices + 7u) & ~7u;
    let column = (number - first) % across * WIDE;
    let end = min((slice + 1u) * share, group.steps);
    return Task(group, band % down * TALL, column, slice, slice * share, end);
}

fn offsets(group: Group, index: u32, of_pixel: bool) -> vec2u {
    if of_pixel {
        let repeat = index / group.pixels;
        return table[group.entry + index - repeat * group.pixels] + repeat * group.repeat_strides;
    }
    let tap = index / group.channels;
    let channel = index - tap * group.channels;
    return table[group.entry + group.pixels + tap] + channel * vec2u(1u, group.channel_stride);
}

// Into A and C. The last row stands in for any beyond it.
fn row_offsets(group: Group, row: u32) -> vec2u {
    return offsets(group, min(row, group.rows - 1u), !GRADIENT);
}

// Into A and B.
fn step_offsets(group: Group, step: u32) -> vec2u {
    return offsets(group, step, GRADIENT);
}

// Into B, of four columns. The last stands in for any beyond it.
fn column_offsets(group: Group, column: u32) -> vec4u {
    return job.b_start + min(column + FOUR, vec4u(group.columns - 1u)) * group.column_stride;
}

fn four_of_b(at: vec4u) -> vec4f {
    return vec4f(b[at.x], b[at.y], b[at.z], b[at.w]);
}

fn finish_four(task: Task, row: u32, column: u32, sums: vec4f) {
    if row < task.group.rows {
        let place = task.slice * job.c_len + row_offsets(task.group, row).y + column;
        for (var j = 0u; j < 4u && column + j < task.group.columns; j++) {
            finish(place + j, column + j, sums[j]);
        }
    }
}
