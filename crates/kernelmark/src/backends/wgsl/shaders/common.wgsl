// What every shader may use. Each defines `run(group, thread)`, and is given its sizes as constants
// and its tensors as functions: see `shader.rs` and `access.rs`.

// The lowest finite f32. A maximum starts from it, since WGSL has no constant for minus infinity.
// A real score can equal it, so a mask must also set the weights that it hides to zero.
const LOWEST = -0x1.fffffep127f;

// Which of the four elements from `col` on come before `len`.
fn inside(col: u32, len: u32) -> vec4<bool> {
    return vec4u(col) + vec4u(0u, 1u, 2u, 3u) < vec4u(len);
}

fn sum_of(v: vec4f) -> f32 {
    return (v.x + v.y) + (v.z + v.w);
}

fn max_of(v: vec4f) -> f32 {
    return max(max(v.x, v.y), max(v.z, v.w));
}

// To nearest, ties to even. A NaN is replaced, since the carry could make it a number.
fn to_bf16(value: f32) -> u32 {
    let bits = bitcast<u32>(value);
    let rounded = (bits + 0x7fffu + ((bits >> 16u) & 1u)) >> 16u;
    return select(rounded, 0x7fc0u, (bits & 0x7fffffffu) > 0x7f800000u);
}

fn pack_bf16(v: vec4f) -> vec2u {
    return vec2u(to_bf16(v.x) | (to_bf16(v.y) << 16u), to_bf16(v.z) | (to_bf16(v.w) << 16u));
}

fn unpack_bf16(words: vec2u) -> vec4f {
    let high = words & vec2u(0xffff0000u);
    return bitcast<vec4f>(vec4u(words.x << 16u, high.x, words.y << 16u, high.y));
}
