// A layer norm if there is a beta, otherwise an RMS norm, of x or of x + addend.
// A row that IS_HELD in registers is read only once.

var<private> held: array<vec4f, HELD>;

fn from_memory(start: u32, col: u32) -> vec4f {
    if HAS_ADDEND {
        return x_load(start, col, COLS) + addend_load(start, col, COLS);
    }
    return x_load(start, col, COLS);
}

fn again(start: u32, col: u32, turn: u32) -> vec4f {
    if IS_HELD {
        return held[turn];
    }
    return from_memory(start, col);
}

fn run(group: u32, thread: u32) {
    let row = row_of(group, thread);
    if row >= ROWS {
        return;
    }
    let start = row * COLS;

    var sums = vec4f();
    var squares = vec4f();
    for (var turn = 0u; turn < TURNS; turn++) {
        let col = col_of(turn, thread);
        let values = from_memory(start, col);
        if IS_HELD {
            held[turn] = values;
        }
        if HAS_SUM {
            sum_store(start, col, COLS, values);
        }
        sums += values;
        squares += values * values;
    }

    var mean = 0.0;
    if HAS_BETA {
        // The mean of the squares less the square of the mean would cancel when the mean is large.
        mean = sum_all(sum_of(sums), thread) / f32(COLS);
        squares = vec4f();
        for (var turn = 0u; turn < TURNS; turn++) {
            let col = col_of(turn, thread);
            let centred = select(vec4f(), again(start, col, turn) - mean, inside(col, COLS));
            squares += centred * centred;
        }
    }
    let inverse = inverseSqrt(sum_all(sum_of(squares), thread) / f32(COLS) + EPS);

    for (var turn = 0u; turn < TURNS; turn++) {
        let col = col_of(turn, thread);
        var result = (again(start, col, turn) - mean) * inverse * gamma_load(0u, col, COLS);
        if HAS_BETA {
            result += beta_load(0u, col, COLS);
        }
        out_store(start, col, COLS, result);
    }
}
