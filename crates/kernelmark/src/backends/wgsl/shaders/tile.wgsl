// Two operands' tiles in workgroup memory, 16 terms deep and BLOCKS blocks of 4×4 across.
//
// A vector is stored as it was loaded, whichever way its operand lies, and a block is transposed in
// registers, which is free. Threads that wrote parts of one vector would race on Metal.

// The odd pitch spreads the writes of an operand that lies along k over the banks.
const PITCH = BLOCKS + 1u;

var<workgroup> left: array<vec4f, 16u * PITCH>;
var<workgroup> right: array<vec4f, 16u * PITCH>;

// Where a tile's vector number `index`, counted in memory order, is kept.
fn staged_at(index: u32, lies_along_k: bool) -> u32 {
    if lies_along_k {
        return (index % 4u * 4u + index / 4u % 4u) * PITCH + index / 16u;
    }
    return index / BLOCKS * PITCH + index % BLOCKS;
}

// One vector for each of four rows, holding terms 4·quad to 4·quad + 3.
fn left_block(quad: u32, block: u32, lies_along_k: bool) -> mat4x4f {
    let at = 4u * quad * PITCH + block;
    let lines = mat4x4f(left[at], left[at + PITCH], left[at + 2u * PITCH], left[at + 3u * PITCH]);
    if lies_along_k {
        return lines;
    }
    return transpose(lines);
}

// One vector for each of four terms, holding four columns.
fn right_block(quad: u32, block: u32, lies_along_k: bool) -> mat4x4f {
    let at = 4u * quad * PITCH + block;
    let lines = mat4x4f(right[at], right[at + PITCH], right[at + 2u * PITCH], right[at + 3u * PITCH]);
    if lies_along_k {
        return transpose(lines);
    }
    return lines;
}

fn add_row(sum: vec4f, a: vec4f, b: mat4x4f) -> vec4f {
    return fma(a.wwww, b[3], fma(a.zzzz, b[2], fma(a.yyyy, b[1], fma(a.xxxx, b[0], sum))));
}

// sum + a·b in 64 fused multiply-adds, where each matrix's vectors are its rows.
fn add_product(sum: mat4x4f, a: mat4x4f, b: mat4x4f) -> mat4x4f {
    return mat4x4f(
        add_row(sum[0], a[0], b),
        add_row(sum[1], a[1], b),
        add_row(sum[2], a[2], b),
        add_row(sum[3], a[3], b),
    );
}
