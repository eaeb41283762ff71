/* The sums behind the error metrics, for a short run of finite values. */
#pragma once

#include "fold.h"

static ErrorSums error_sums(const float *ours, const float *reference, ptrdiff_t count) {
    const vf zero = splat(0), one = splat(1);
    vf noise = zero, energy = zero, signal = zero, product = zero, total = zero, bias = zero, biased = zero;
    vf largest = zero, peak = zero, reference_peak = zero;
    EACH_VECTOR(count, {
        const vf a = load(ours + i, n), b = load(reference + i, n), error = vabs(a - b), size = vabs(b);
        const vi is_tiny = size < 1.19e-7f, counts = (error > 1e-8f + 1e-5f * size) & (~is_tiny | (error > 1e-5f));
        bias += pick(counts, error / pick(is_tiny, one, size), zero);
        biased += pick(counts, one, zero);
        noise = fmadd(error, error, noise), energy = fmadd(a, a, energy), signal = fmadd(b, b, signal);
        product = fmadd(a, b, product), total += error;
        largest = at_least(largest, error), peak = at_least(peak, vabs(a));
        reference_peak = at_least(reference_peak, size);
    });
    return (ErrorSums){
        across(FOLD_SUM, noise), across(FOLD_SUM, energy), across(FOLD_SUM, signal), across(FOLD_SUM, product),
        across(FOLD_SUM, total), across(FOLD_SUM, bias), across(FOLD_SUM, biased),
        across(FOLD_MAX, largest), across(FOLD_MAX, peak), across(FOLD_MAX, reference_peak),
    };
}
