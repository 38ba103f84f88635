// Streams through memory: it reads x if there is one, and writes out if it WRITES.

fn run(group: u32, thread: u32) {
    var total = vec4f();
    for (var turn = 0u; turn < TURNS; turn++) {
        let index = 4u * ((group * TURNS + turn) * THREADS + thread);
        var values = x_load(index, 0u, 4u);
        if !HAS_X {
            // Positive and irregular: some memory systems compress what is constant.
            values = vec4f((vec4u(index) + vec4u(1u, 2u, 3u, 4u)) * 2654435761u);
        }
        if WRITES {
            out_store(index, 0u, 4u, values);
        } else {
            total += values;
        }
    }
    // Never true, but the compiler cannot know.
    if sum_of(total) < 0.0 {
        out_store(0u, 0u, 4u, total);
    }
}
