// A contraction with few columns or few terms, which memory limits: a thread to a row.

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let own = number(id) * 64u + thread;
    if own >= job.tasks {
        return;
    }
    let task = locate(own);
    let row = row_offsets(task.group, task.row).x;
    let columns = column_offsets(task.group, task.column);
    var sums = vec4f();
    for (var step = task.first_step; step < task.end_step; step++) {
        let at = step_offsets(task.group, step);
        sums += select(a[row + at.x], 1.0, task.group.ones != 0u) * four_of_b(columns + at.y);
    }
    finish_four(task, task.row, task.column, sums);
}
