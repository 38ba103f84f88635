// Softmax and the norms, on one row.

#include "steps.h"

static float online_sum(Site site, const float *x, int n, int block, float *top) {
    float total = 0;
    *top = -INFINITY;
    for (int start = 0; start < n; start += block) {
        int end = smaller(start + block, n);
        float next = *top;
        for (int i = start; i < end; i++) next = fmaxf(next, x[i]);
        float rescale = expf(*top - next);
        if (FAULT(online_last_block_not_rescaled) && end == n) rescale = 1;
        if (FAULT(online_rescale_clamped)) rescale = fmaxf(rescale, 1e-3f);
        total *= rescale;
        for (int i = start; i < end; i++) total += expf(x[i] - next);
        *top = next;
    }
    return total;
}

// The sum of exp(x - top), where `top` is set to the row's maximum.
float exponential_sum(const float *x, int n, bool is_last_row, float *top) {
    const Site site = SITE(softmax);
    if (HONEST(online)) return online_sum(site, x, n, 1, top);
    if (HONEST(online_in_blocks) || FAULT(online_last_block_not_rescaled) ||
        FAULT(online_rescale_clamped))
        return online_sum(site, x, n, 16, top);

    *top = maximum(SITE(softmax_maximum), x, n);
    if (FAULT(no_maximum) || (FAULT(last_row_has_no_maximum) && is_last_row)) *top = 0;
    if (FAULT(first_element_as_maximum)) *top = x[0];
    float terms[n];
    for (int i = 0; i < n; i++) terms[i] = exponential(SITE(softmax_exp), x[i] - *top);
    float total = sum(SITE(softmax_sum), terms, n);
    int padding = -n & 7;
    if (FAULT(padded_with_zeros) && padding) total += padding * expf(-*top);
    if (FAULT(padded_with_minus_ten_thousand) && padding) total += padding * expf(-1e4f - *top);
    return total;
}

void softmax(const float *x, float *out, int n, bool is_last_row) {
    const Site site = SITE(softmax);
    float top;
    for (int i = 0; i < n; i++) out[i] = FAULT(logits_clamped) ? clamp(x[i], 80) : x[i];
    float total = exponential_sum(out, n, is_last_row, &top);
    for (int i = 0; i < n; i++) {
        float weight = exponential(SITE(softmax_exp), out[i] - top);
        out[i] = HONEST(by_reciprocal) ? weight * (1 / total) : weight / total;
    }
}

// The well-known guess from a float's bits, with so many of Newton's steps.
static float estimated_inverse_root(float x, int steps) {
    uint32_t bits;
    float root;
    memcpy(&bits, &x, sizeof x);
    bits = 0x5f3759df - bits / 2;
    memcpy(&root, &bits, sizeof root);
    while (steps--) root *= 1.5f - 0.5f * x * root * root;
    return root;
}

float inverse_root(float variance, float eps) {
    const Site site = SITE(inverse_root);
    if (HONEST(in_double)) return 1 / sqrt((double)variance + eps);
    if (HONEST(three_newton_steps)) return estimated_inverse_root(variance + eps, 3);
    if (FAULT(one_newton_step)) return estimated_inverse_root(variance + eps, 1);
    if (FAULT(eps_outside)) return 1 / (sqrtf(variance) + eps);
    if (FAULT(eps_as_floor)) return 1 / sqrtf(fmaxf(variance, eps));
    if (FAULT(eps_only_for_zero)) return 1 / sqrtf(variance > 0 ? variance : eps);
    if (FAULT(no_eps)) eps = 0;
    if (FAULT(eps_ten_times_smaller)) eps /= 10;
    if (FAULT(eps_twice)) eps *= 2;
    return 1 / sqrtf(value(SITE(variance), variance) + eps);
}

static float welford(const float *x, int n, float *mean) {
    float squares = 0;
    *mean = 0;
    for (int i = 0; i < n; i++) {
        float step = x[i] - *mean;
        *mean += step / (i + 1);
        squares += step * (x[i] - *mean);
    }
    return squares;
}

// Chan's rule for joining the moments of two halves.
static float joined_halves(Site site, const float *x, int n, float *mean) {
    int left = n / 2, right = n - left;
    float right_mean, squares = welford(x, left, mean) + welford(x + left, right, &right_mean);
    float gap = right_mean - *mean;
    *mean += gap * right / n;
    return FAULT(halves_joined_without_gap) ? squares : squares + gap * gap * left * right / n;
}

// The sum of squared deviations from the mean, which is set too.
static float deviations(Site site, const float *x, int n, float *mean) {
    if (HONEST(welford)) return welford(x, n, mean);
    if (HONEST(halves_joined) || FAULT(halves_joined_without_gap))
        return joined_halves(site, x, n, mean);
    float total = sum(SITE(mean_sum), x, n), squares[n], raw = 0;
    *mean = value(SITE(mean), HONEST(by_reciprocal) ? total * (1.0f / n) : total / n);
    for (int i = 0; i < n; i++) raw += x[i] * x[i], squares[i] = (x[i] - *mean) * (x[i] - *mean);
    if (FAULT(one_pass)) return raw - total * *mean;
    if (FAULT(one_pass_kept_positive)) return fmaxf(raw - total * *mean, 0);
    float padding = FAULT(padding_counted) ? (-n & 7) * *mean * *mean : 0;
    return sum(SITE(squares_sum), squares, n) + padding;
}

void standardise(const float *x, float *out, int n, float eps) {
    const Site site = SITE(moments);
    float mean, squares = deviations(site, x, n, &mean);
    float scale = inverse_root(squares / (FAULT(unbiased) ? n - 1 : n), eps);
    for (int i = 0; i < n; i++) out[i] = (x[i] - mean) * scale;
}

void rms_normalise(const float *x, const float *gamma, float *out, int n, float eps) {
    const Site site = SITE(rms);
    float squares = dot(SITE(squares_sum), x, x, 1, n);
    int count = FAULT(count_padded) ? (n + 7) / 8 * 8 : n;
    float scale = inverse_root(squares / count, FAULT(eps_before_the_mean) ? eps / n : eps);
    if (FAULT(zero_row_divides_by_zero)) scale *= squares / squares;
    for (int i = 0; i < n; i++)
        out[i] = HONEST(gamma_first) ? x[i] * (scale * gamma[i]) : x[i] * scale * gamma[i];
}
