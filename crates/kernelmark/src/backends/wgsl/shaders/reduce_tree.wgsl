// THREADS is a power of two.
fn reduce(value: Reduced, thread: u32, is_max: bool) -> Reduced {
    // Slower threads may still be reading the last reduction.
    workgroupBarrier();
    gathered[thread] = value;
    workgroupBarrier();
    for (var reach = THREADS / 2u; reach > 0u; reach /= 2u) {
        if thread < reach {
            gathered[thread] = combine(gathered[thread], gathered[thread + reach], is_max);
        }
        workgroupBarrier();
    }
    return gathered[0];
}
