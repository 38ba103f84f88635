// Stores four columns of a product, with `row` counted through the whole batch. When the sum over k
// is split, `out` holds one product for each part, and matmul_merge.wgsl applies the rest.
fn emit(part: u32, row: u32, col: u32, product: vec4f) {
    var result = product;
    if HAS_BIAS {
        result += bias_load(0u, col, N);
    }
    result = activate(result);
    if HAS_RESIDUAL {
        result += residual_load(row * N, col, N);
    }
    out_store((part * ROWS + row) * N, col, N, result);
}
