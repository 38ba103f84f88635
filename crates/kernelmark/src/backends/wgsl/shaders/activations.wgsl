fn relu(x: vec4f) -> vec4f {
    return max(x, vec4f());
}

// The clamp keeps the divisor where WGSL promises an accurate quotient.
fn logistic(x: vec4f) -> vec4f {
    return 1.0 / (1.0 + exp(min(-x, vec4f(80.0))));
}

fn silu(x: vec4f) -> vec4f {
    return x * logistic(x);
}

// (1 + tanh t) / 2 is logistic(2t), which unlike some drivers' tanh cannot overflow to NaN.
fn gelu_tanh(x: vec4f) -> vec4f {
    return x * logistic(x * (1.5957691216 + 0.0713548163 * x * x));
}

// WGSL has no erf. This is Abramowitz and Stegun's 7.1.26, which is within 1.5e-7.
fn gelu(x: vec4f) -> vec4f {
    let z = 0.7071067812 * abs(x);
    let t = 1.0 / (1.0 + 0.3275911 * z);
    let series = 0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
    let tail = 0.5 * t * series * exp(-z * z);
    return x * select(tail, 1.0 - tail, x > vec4f());
}
