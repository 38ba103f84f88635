// Sums and maxima of a `Reduced` over the workgroup. Every thread must call, and gets the result.

var<workgroup> gathered: array<Reduced, THREADS>;

fn combine(a: Reduced, b: Reduced, is_max: bool) -> Reduced {
    return select(a + b, max(a, b), is_max);
}

fn sum_all(value: Reduced, thread: u32) -> Reduced {
    return reduce(value, thread, false);
}

fn max_all(value: Reduced, thread: u32) -> Reduced {
    return reduce(value, thread, true);
}
