// A workgroup shares one row.

fn row_of(group: u32, thread: u32) -> u32 {
    return group;
}

fn col_of(turn: u32, thread: u32) -> u32 {
    return 4u * (turn * THREADS + thread);
}
