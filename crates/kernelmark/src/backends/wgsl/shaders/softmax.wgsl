// out = softmax(SCALE·x) along rows. A row that IS_HELD in registers is read only once.
// Each run of CAUSAL_ROWS rows sees one more column than the row before, and its last sees all.

fn logits(start: u32, col: u32, visible: u32) -> vec4f {
    return select(vec4f(LOWEST), SCALE * x_load(start, col, COLS), inside(col, visible));
}

fn weights(scores: vec4f, top: f32, col: u32, visible: u32) -> vec4f {
    return select(vec4f(), exp(scores - top), inside(col, visible));
}

fn run(group: u32, thread: u32) {
    let row = row_of(group, thread);
    if row >= ROWS {
        return;
    }
    let start = row * COLS;
    let visible = COLS - (CAUSAL_ROWS - 1u - row % CAUSAL_ROWS);
    var held: array<vec4f, HELD>;

    var tops = vec4f(LOWEST);
    for (var turn = 0u; turn < TURNS; turn++) {
        let scores = logits(start, col_of(turn, thread), visible);
        if IS_HELD {
            held[turn] = scores;
        }
        tops = max(tops, scores);
    }
    let top = max_all(max_of(tops), thread);

    var totals = vec4f();
    for (var turn = 0u; turn < TURNS; turn++) {
        let col = col_of(turn, thread);
        if IS_HELD {
            held[turn] = weights(held[turn], top, col, visible);
            totals += held[turn];
        } else {
            totals += weights(logits(start, col, visible), top, col, visible);
        }
    }
    let share = 1.0 / sum_all(sum_of(totals), thread);

    for (var turn = 0u; turn < TURNS; turn++) {
        let col = col_of(turn, thread);
        if IS_HELD {
            out_store(start, col, COLS, share * held[turn]);
        } else {
            out_store(start, col, COLS, share * weights(logits(start, col, visible), top, col, visible));
        }
    }
}
