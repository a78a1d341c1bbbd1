// A contraction in tiles. Eight steps at a time pass through workgroup memory, while the next eight
// are fetched. A thread sums 4 x 4 values in the tile's upper 32 rows, and as many in the lower.

const HAS_LOWER = TALL > 32u;

// By step. The odd lengths keep a step's threads in different banks.
var<workgroup> left: array<array<vec4f, 17>, 8>;
var<workgroup> right: array<array<vec4f, 9>, 8>;

var<private> upper: mat4x4f;
var<private> lower: mat4x4f;

// Of four upper rows, four lower rows and four columns.
struct Sources {
    upper: vec4u,
    lower: vec4u,
    columns: vec4u,
}

fn four_rows(group: Group, row: u32) -> vec4u {
    return vec4u(
        row_offsets(group, row).x,
        row_offsets(group, row + 1u).x,
        row_offsets(group, row + 2u).x,
        row_offsets(group, row + 3u).x,
    );
}

fn four_of_a(group: Group, at: vec4u) -> vec4f {
    return select(vec4f(a[at.x], a[at.y], a[at.z], a[at.w]), vec4f(1.0), group.ones != 0u);
}

fn fetch(task: Task, sources: Sources, step: u32) -> mat3x4f {
    var found = mat3x4f();
    if step < task.end_step {
        let at = step_offsets(task.group, step);
        found[0] = four_of_a(task.group, sources.upper + at.x);
        if HAS_LOWER {
            found[1] = four_of_a(task.group, sources.lower + at.x);
        }
        found[2] = four_of_b(sources.columns + at.y);
    }
    return found;
}

fn outer(x: vec4f, y: vec4f) -> mat4x4f {
    return mat4x4f(x.x * y, x.y * y, x.z * y, x.w * y);
}

fn multiply(step: u32, own: vec2u) {
    let columns = right[step][own.x];
    upper += outer(left[step][own.y], columns);
    if HAS_LOWER {
        lower += outer(left[step][own.y + 8u], columns);
    }
}

fn finish_block(task: Task, row: u32, column: u32, sums: mat4x4f) {
    var rows = sums;
    for (var i = 0u; i < 4u; i++) {
        finish_four(task, row + i, column, rows[i]);
    }
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    if number(id) >= job.tasks {
        return;
    }
    let task = locate(number(id));
    let own = vec2u(thread % 8u, thread / 8u);
    // Neighbouring threads fetch along the channels, which lie together in memory.
    let step = select(own.x, own.y, GRADIENT);
    let quad = select(own.y, own.x, GRADIENT);
    let sources = Sources(
        four_rows(task.group, task.row + 4u * quad),
        four_rows(task.group, task.row + 4u * quad + 32u),
        column_offsets(task.group, task.column + 4u * quad),
    );
    var next = fetch(task, sources, task.first_step + step);
    for (var first = task.first_step; first < task.end_step; first += 8u) {
        left[step][quad] = next[0];
        if HAS_LOWER {
            left[step][quad + 8u] = next[1];
        }
        right[step][quad] = next[2];
        workgroupBarrier();
        next = fetch(task, sources, first + 8u + step);
        multiply(0u, own); multiply(1u, own); multiply(2u, own); multiply(3u, own);
        multiply(4u, own); multiply(5u, own); multiply(6u, own); multiply(7u, own);
        workgroupBarrier();
    }
    let corner = vec2u(task.column, task.row) + 4u * own;
    finish_block(task, corner.y, corner.x, upper);
    if HAS_LOWER {
        finish_block(task, corner.y + 32u, corner.x, lower);
    }
}
