// `max` may turn a NaN into zero, and a driver may turn a comparison of floats into `max`.
fn relu(x: vec4f) -> vec4f {
    let is_nan = (bitcast<vec4u>(x) & vec4u(0x7fffffffu)) > vec4u(0x7f800000u);
    return select(max(x, vec4f()), x, is_nan);
}

// Each smooth activation is x·F(x) with F(x) = 1 − F(−x), so it equals relu(x) − |x|·F(−|x|).
// This is |x|, up to where every tail is zero. The limit keeps the arithmetic finite, and keeps a
// huge x from magnifying what a driver's `exp` gives in place of zero.
fn magnitude(x: vec4f) -> vec4f {
    return min(abs(x), vec4f(100.0));
}

// The logistic function of −t, for t ≥ 0.
fn logistic_tail(t: vec4f) -> vec4f {
    let odds = exp(-t);
    return odds / (1.0 + odds);
}

fn silu(x: vec4f) -> vec4f {
    let size = magnitude(x);
    return relu(x) - size * logistic_tail(size);
}

// (1 + tanh t) / 2 is logistic(2t), which unlike some drivers' tanh cannot overflow to NaN.
fn gelu_tanh(x: vec4f) -> vec4f {
    let size = magnitude(x);
    return relu(x) - size * logistic_tail(size * (1.5957691216 + 0.0713548163 * size * size));
}

// WGSL has no erf. This is Abramowitz and Stegun's 7.1.26, which is within 1.5e-7.
fn gelu(x: vec4f) -> vec4f {
    let size = magnitude(x);
    let z = 0.7071067812 * size;
    let t = 1.0 / (1.0 + 0.3275911 * z);
    let series = 0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
    return relu(x) - size * (0.5 * t * series * exp(-z * z));
}
