// out = formula(index), four elements at a time.

fn run(group: u32, thread: u32) {
    let index = 4u * (group * THREADS + thread);
    if index < LEN {
        out_store(0u, index, LEN, formula(index));
    }
}
