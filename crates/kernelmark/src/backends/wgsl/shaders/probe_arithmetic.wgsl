// Eight independent chains of multiply-adds on a `Number`, which hide the unit's latency.

fn run(group: u32, thread: u32) {
    // Read from memory, so that the compiler can work nothing out.
    let seed = Number(out_load(0u, 4u * thread, 4u * THREADS));
    let factor = seed + Number(0.5);
    let addend = seed + Number(0.25);
    var chains: array<Number, 8>;
    for (var chain = 0u; chain < 8u; chain++) {
        chains[chain] = seed + Number(vec4f(f32(chain)));
    }
    for (var turn = 0u; turn < TURNS; turn++) {
        chains[0] = fma(chains[0], factor, addend);
        chains[1] = fma(chains[1], factor, addend);
        chains[2] = fma(chains[2], factor, addend);
        chains[3] = fma(chains[3], factor, addend);
        chains[4] = fma(chains[4], factor, addend);
        chains[5] = fma(chains[5], factor, addend);
        chains[6] = fma(chains[6], factor, addend);
        chains[7] = fma(chains[7], factor, addend);
    }
    var total = vec4f();
    for (var chain = 0u; chain < 8u; chain++) {
        total += vec4f(chains[chain]);
    }
    // Never true, but the compiler cannot know.
    if sum_of(total) < 0.0 {
        out_store(0u, 4u * thread, 4u * THREADS, total);
    }
}
