// Assumes neither a subgroup's size nor which threads make it up.
fn reduce(value: Reduced, thread: u32, is_max: bool) -> Reduced {
    var own: Reduced;
    if is_max {
        own = subgroupMax(value);
    } else {
        own = subgroupAdd(value);
    }
    // Slower threads may still be reading the last reduction.
    workgroupBarrier();
    if subgroup_lane == 0u {
        gathered[subgroup] = own;
    }
    workgroupBarrier();
    var result = gathered[0];
    for (var other = 1u; other < subgroups; other++) {
        result = combine(result, gathered[other], is_max);
    }
    return result;
}
