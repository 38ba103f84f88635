// The steps that the templates are made of. Each step holds its own faults and honest variants,
// so a template that calls a step at some site gains all of them at that site.

#pragma once

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

// It is generated, and numbers every name that is given to the three macros below.
#include "names.h"

typedef int Site;

#define SITE(name) site_##name
#define FAULT(name) is_chosen(site, fault_##name)
#define HONEST(name) is_chosen(site, honest_##name)

// A step's parameter hides this, which is the site of the changes in a template's own body.
static const Site site = SITE(kernel);

extern int chosen_site, chosen_change;
// While this is set, a call marks each change that it passes, which is how variants are listed.
extern bool (*reached)[CHANGES];

static inline bool is_chosen(Site at, int change) {
    if (reached) reached[at][change] = true;
    return at == chosen_site && change == chosen_change;
}

// Lets a step skip its tests at the sites that are not being changed.
static inline bool is_unchanged(Site at) { return at != chosen_site && !reached; }

static inline float clamp(float x, float limit) { return fminf(fmaxf(x, -limit), limit); }
static inline int smaller(int a, int b) { return a < b ? a : b; }

// values.c
float to_f16(float x);
float to_bf16(float x);
float value(Site site, float x);
void load(Site site, const float *from, float *to, int n);
void store(float *out, int rows, int cols);

// reductions.c
float sum(Site site, const float *terms, int n);
float dot(Site site, const float *a, const float *b, int b_step, int n);
float maximum(Site site, const float *x, int n);
void product(Site site, const float *a, const float *b, float *out, int m, int n, int k);

// activations.c
float exponential(Site site, float x);
float silu(float x, bool is_in_tail);
float gelu(float x, bool is_tanh_form, bool is_in_tail);

// rows.c
float exponential_sum(const float *x, int n, bool is_last_row, float *top);
void softmax(const float *x, float *out, int n, bool is_last_row);
float inverse_root(float variance, float eps);
void standardise(const float *x, float *out, int n, float eps);
void rms_normalise(const float *x, const float *gamma, float *out, int n, float eps);

// attention.c
void attend(const float *query, const float *keys, const float *values, int step, float *out,
            int kv_len, int visible, int dim, bool is_last_row);
