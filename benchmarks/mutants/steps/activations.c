// The exponential, and the activations that are made of it.

#include "steps.h"

static const float LOG2_E = 1.44269504f;

// Splits off a power of two, and takes so many terms of Taylor's series for the rest.
static float series(float x, int degree, int *power) {
    float whole = rintf(x * LOG2_E), total = 1;
    float rest = fmaf(whole, -1.42860677e-6f, fmaf(whole, -0.693145752f, x));
    for (int term = degree; term > 0; term--) total = 1 + total * rest / term;
    *power = (int)clamp(whole, 1e9f);
    return total;
}

static float polynomial(float x, int degree) {
    int power;
    float rest = series(clamp(x, 200), degree, &power);
    return ldexpf(rest, power);
}

float exponential(Site site, float x) {
    if (is_unchanged(site)) return expf(x);
    if (HONEST(in_base_two)) return exp2f(x * LOG2_E);
    if (HONEST(good_polynomial)) return polynomial(x, 7);
    if (HONEST(flushes_subnormals)) return x < -87.3f ? 0 : expf(x);
    if (FAULT(short_polynomial)) return polynomial(x, 2);
    if (FAULT(argument_clamped)) return expf(fmaxf(x, -10));
    if (FAULT(small_results_dropped)) return x < -6 ? 0 : expf(x);
    if (FAULT(exponent_field_wraps)) {
        int power;
        float rest = series(x, 7, &power), scale;
        uint32_t bits = (uint32_t)(power + 127) << 23;
        memcpy(&scale, &bits, sizeof scale);
        return rest * scale;
    }
    return expf(x);
}

// `is_in_tail` marks the elements that a vector loop would leave to a scalar one.
float silu(float x, bool is_in_tail) {
    const Site site = SITE(silu);
    if (HONEST(by_tanh)) return x * (0.5f + 0.5f * tanhf(0.5f * x));
    if (HONEST(by_sign)) return x * (x < 0 ? expf(x) : 1) / (1 + expf(-fabsf(x)));
    if (HONEST(in_double)) return x / (1 + exp(-(double)x));
    if (HONEST(by_reciprocal)) return x * (1 / (1 + expf(-x)));
    if (FAULT(overflows) || (FAULT(tail_overflows) && is_in_tail))
        return x * (expf(x) / (1 + expf(x)));
    if (FAULT(overflows_in_double)) return x * (exp(x) / (1 + exp(x)));
    if (FAULT(sigmoid_clamped_at_10)) return x / (1 + expf(-clamp(x, 10)));
    if (FAULT(sigmoid_clamped_at_16)) return x / (1 + expf(-clamp(x, 16)));
    if (FAULT(input_clamped)) x = clamp(x, 88);
    if (FAULT(cut_off_early) && fabsf(x) > 6) return fmaxf(x, 0);
    return x / (1 + exponential(SITE(silu_exp), -x));
}

static float gelu_by_tanh(Site site, float x, bool is_in_tail) {
    float cube = FAULT(cube_in_f16) ? to_f16(x * x * x) : x * x * x;
    float inner = 0.79788456f * (x + (FAULT(coefficient_mistyped) ? 0.047715f : 0.044715f) * cube);
    if (HONEST(by_sigmoid)) return x / (1 + expf(-2 * inner));
    if (HONEST(tanh_by_exp)) return 0.5f * x * (2 - 2 / (expf(2 * inner) + 1));
    if (FAULT(tanh_overflows) || (FAULT(tail_overflows) && is_in_tail))
        return 0.5f * x * (1 + (expf(2 * inner) - 1) / (expf(2 * inner) + 1));
    if (FAULT(tanh_overflows_below))
        return 0.5f * x * (1 + (1 - expf(-2 * inner)) / (1 + expf(-2 * inner)));
    if (FAULT(tanh_clamped_at_5)) inner = clamp(inner, 5);
    if (FAULT(tanh_clamped_at_8)) inner = clamp(inner, 8);
    return 0.5f * x * (1 + tanhf(inner));
}

static float gelu_by_erf(Site site, float x, bool is_in_tail) {
    float scaled = x * 0.70710678f;
    if (HONEST(by_erfc)) return 0.5f * x * erfcf(-scaled);
    if (HONEST(in_double)) return 0.5 * x * (1 + erf(x * 0.7071067811865476));
    if (FAULT(erf_clamped_at_3) || (FAULT(tail_clamps_erf) && is_in_tail))
        scaled = clamp(scaled, 3);
    if (FAULT(erf_clamped_at_3_7)) scaled = clamp(scaled, 3.7f);
    return 0.5f * x * (1 + erff(scaled));
}

float gelu(float x, bool is_tanh_form, bool is_in_tail) {
    const Site site = SITE(gelu);
    if (FAULT(other_form)) is_tanh_form = !is_tanh_form;
    if (FAULT(quick_form)) return x / (1 + expf(-1.702f * x));
    if (FAULT(cut_off_early) && fabsf(x) > 3) return fmaxf(x, 0);
    if (FAULT(table_ends_at_10)) x = clamp(x, 10);
    return (is_tanh_form ? gelu_by_tanh : gelu_by_erf)(site, x, is_in_tail);
}
