// A 64×64 tile of the product for each workgroup of 16×16 threads, 4×4 in each thread's registers,
// or if IS_LARGE, 128×128 and 8×8. The next 16 terms are fetched while the present ones are used.

const SIDE = 4u * BLOCKS;
const DOWN = (M + SIDE - 1u) / SIDE;
const ACROSS = (N + SIDE - 1u) / SIDE;
// Workgroups that run together cover a patch this many tiles high, and so share both operands in L2.
const BAND = 8u;

struct Tile {
    batch: u32,
    row: u32,
    col: u32,
    k_end: u32,
}

fn fetch_a(tile: Tile, k: u32, index: u32) -> vec4f {
    if TRANSPOSE_A {
        let term = k + index / BLOCKS;
        let len = select(0u, M, term < tile.k_end);
        return a_load((tile.batch * K + term) * M, tile.row + index % BLOCKS * 4u, len);
    }
    let row = tile.row + index / 4u;
    return a_load((tile.batch * M + row) * K, k + index % 4u * 4u, select(0u, tile.k_end, row < M));
}

fn fetch_b(tile: Tile, k: u32, index: u32) -> vec4f {
    if TRANSPOSE_B {
        let col = tile.col + index / 4u;
        return b_load((tile.batch * N + col) * K, k + index % 4u * 4u, select(0u, tile.k_end, col < N));
    }
    let term = k + index / BLOCKS;
    let len = select(0u, N, term < tile.k_end);
    return b_load((tile.batch * K + term - FIRST_PART * DEPTH) * N, tile.col + index % BLOCKS * 4u, len);
}

fn fetch(tile: Tile, k: u32, thread: u32) -> mat4x4f {
    var vectors = mat4x4f(fetch_a(tile, k, thread), fetch_b(tile, k, thread), vec4f(), vec4f());
    if IS_LARGE {
        vectors[2] = fetch_a(tile, k, thread + THREADS);
        vectors[3] = fetch_b(tile, k, thread + THREADS);
    }
    return vectors;
}

fn emit_row(part: u32, tile: Tile, row: u32, col: u32, sums: vec4f) {
    if tile.row + row < M {
        emit(part, tile.batch * M + tile.row + row, tile.col + col, sums);
    }
}

// Written out, because an index that is not constant can move the sums out of registers.
fn emit_block(part: u32, tile: Tile, down: u32, across: u32, sums: mat4x4f) {
    emit_row(part, tile, 4u * down, 4u * across, sums[0]);
    emit_row(part, tile, 4u * down + 1u, 4u * across, sums[1]);
    emit_row(part, tile, 4u * down + 2u, 4u * across, sums[2]);
    emit_row(part, tile, 4u * down + 3u, 4u * across, sums[3]);
}

fn run(group: u32, thread: u32) {
    let part = FIRST_PART + group / (DOWN * ACROSS) % PARTS;
    let band = group % (DOWN * ACROSS) / (BAND * ACROSS) * BAND;
    let in_band = group % (DOWN * ACROSS) % (BAND * ACROSS);
    let height = min(BAND, DOWN - band);
    let tile = Tile(
        group / (DOWN * ACROSS * PARTS),
        (band + in_band % height) * SIDE,
        in_band / height * SIDE,
        min(K, (part + 1u) * DEPTH),
    );
    let down = thread / 16u;
    let across = thread % 16u;

    var top_left = mat4x4f();
    var top_right = mat4x4f();
    var bottom_left = mat4x4f();
    var bottom_right = mat4x4f();
    var fetched = fetch(tile, part * DEPTH, thread);
    for (var k = part * DEPTH; k < tile.k_end; k += 16u) {
        left[staged_at(thread, !TRANSPOSE_A)] = fetched[0];
        right[staged_at(thread, TRANSPOSE_B)] = fetched[1];
        if IS_LARGE {
            left[staged_at(thread + THREADS, !TRANSPOSE_A)] = fetched[2];
            right[staged_at(thread + THREADS, TRANSPOSE_B)] = fetched[3];
        }
        workgroupBarrier();
        fetched = fetch(tile, k + 16u, thread);
        for (var quad = 0u; quad < 4u; quad++) {
            let a = left_block(quad, down, !TRANSPOSE_A);
            let b = right_block(quad, across, TRANSPOSE_B);
            top_left = add_product(top_left, a, b);
            if IS_LARGE {
                let further = right_block(quad, across + 16u, TRANSPOSE_B);
                top_right = add_product(top_right, a, further);
                let lower = left_block(quad, down + 16u, !TRANSPOSE_A);
                bottom_left = add_product(bottom_left, lower, b);
                bottom_right = add_product(bottom_right, lower, further);
            }
        }
        workgroupBarrier();
    }

    emit_block(part, tile, down, across, top_left);
    if IS_LARGE {
        emit_block(part, tile, down, across + 16u, top_right);
        emit_block(part, tile, down + 16u, across, bottom_left);
        emit_block(part, tile, down + 16u, across + 16u, bottom_right);
    }
}
