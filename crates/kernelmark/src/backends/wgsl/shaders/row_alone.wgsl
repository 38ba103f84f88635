// The baseline: each thread has a row to itself, so there is nothing to reduce.

fn row_of(group: u32, thread: u32) -> u32 {
    return group * THREADS + thread;
}

fn col_of(turn: u32, thread: u32) -> u32 {
    return 4u * turn;
}

fn sum_all(value: f32, thread: u32) -> f32 {
    return value;
}

fn max_all(value: f32, thread: u32) -> f32 {
    return value;
}
