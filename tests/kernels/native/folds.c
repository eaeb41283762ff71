#include <float.h>

#include "reference.h"

/* Mostly every tail in turn; sometimes long enough to be summed in several blocks. */
static ptrdiff_t length_for(const Micro *micro, int round) {
    return one_in(16) ? between(1000, 9000) : 1 + round % (4 * micro->lanes);
}

/* Factors stay near 1, so that long products stay in range. */
static float *operands_for(FoldKind kind, ptrdiff_t count) {
    float *x = floats_with_specials(count);
    for (ptrdiff_t i = 0; kind == FOLD_PROD && i < count; i++) x[i] = copysignf(1, x[i]) * (1 + x[i] / 32);
    return x;
}

static Total folded(FoldKind kind, const float *x, ptrdiff_t count, ptrdiff_t stride) {
    Total total = {kind == FOLD_MAX ? -INFINITY : kind == FOLD_MIN ? INFINITY : kind == FOLD_PROD, 0};
    for (ptrdiff_t i = 0; i < count; i++) {
        const double value = x[i * stride];
        switch (kind) {
        case FOLD_SUM: add_term(&total, value); break;
        case FOLD_SUM_SQUARES: add_term(&total, value * value); break;
        case FOLD_MAX: total.value = larger(total.value, value); break;
        case FOLD_MIN: total.value = smaller(total.value, value); break;
        case FOLD_PROD: total.value *= value, total.size = fabs(total.value) * sqrt((double)count); break;
        }
    }
    return total;
}

static void expect_scaled(float got, Total total, float scale) {
    expect_near(got, total.value * scale, 1e-6 * total.size * scale);
}

void check_fold(const Micro *micro, int round) {
    const FoldKind kind = between(0, FOLD_PROD);
    const ptrdiff_t count = length_for(micro, round);
    const float *x = operands_for(kind, count);
    expect_scaled(micro->fold(kind, x, count), folded(kind, x, count, 1), 1);
}

void check_fold_columns(const Micro *micro, int round) {
    const FoldKind kind = between(0, FOLD_PROD);
    const ptrdiff_t count = 1 + round % FOLD_COLUMNS, stride = count + between(0, 2);
    const ptrdiff_t rows = one_in(64) ? between(2000, 4500) : between(1, 70);
    const float *x = operands_for(kind, (rows - 1) * stride + count), scale = uniform(0.1f, 1);
    float *y = blank(4 * count);

    micro->fold_columns(kind, x, stride, rows, scale, y, count);

    for (ptrdiff_t i = 0; i < count; i++) expect_scaled(y[i], folded(kind, x + i, rows, stride), scale);
}

void check_fold_pixels(const Micro *micro, int round) {
    const FoldKind kind = between(0, FOLD_PROD);
    const ptrdiff_t count = 1 + round % (3 * micro->lanes), taps = between(1, 9);
    const float **pixels = blank(taps * sizeof *pixels), scale = uniform(0.1f, 1);
    for (ptrdiff_t tap = 0; tap < taps; tap++) pixels[tap] = operands_for(kind, count);
    const float *weights = kind == FOLD_SUM && one_in(2) ? random_floats(taps) : NULL;
    float *y = blank(4 * count);

    micro->fold_pixels(kind, pixels, weights, taps, scale, y, count);

    for (ptrdiff_t i = 0; i < count; i++) {
        float window[9];
        for (ptrdiff_t tap = 0; tap < taps; tap++) window[tap] = pixels[tap][i] * (weights ? weights[tap] : 1);
        expect_scaled(kind == FOLD_SUM_SQUARES ? y[i] * y[i] : y[i], folded(kind, window, taps, 1), scale);
    }
}

void check_softmax(const Micro *micro, int round) {
    static const float betas[] = {1, 0.3f, -2, 60}; /* the last overflows unless the peak is taken off first */
    const ptrdiff_t count = length_for(micro, round);
    const float *x = floats_with_specials(count), beta = betas[between(0, COUNT(betas) - 1)];
    const int logarithm = one_in(2);
    float *y = blank(4 * count);

    micro->softmax(x, y, count, beta, logarithm);

    const double peak = folded(beta < 0 ? FOLD_MIN : FOLD_MAX, x, count, 1).value;
    double total = 0;
    for (ptrdiff_t i = 0; i < count; i++) total += exp((x[i] - peak) * beta);
    for (ptrdiff_t i = 0; i < count; i++) {
        const double power = (x[i] - peak) * beta - log(total), slack = 1e-6 * (1 + fabs(power));
        if (logarithm) expect_near(y[i], power, slack);
        else expect_near(y[i], exp(power), exp(power) * slack + FLT_MIN);
    }
}

void check_layer_norm(const Micro *micro, int round) {
    const ptrdiff_t count = length_for(micro, round);
    const float *x = floats_with_specials(count), epsilon = uniform(1e-3f, 1e-1f);
    const float *scale = one_in(3) ? NULL : random_floats(count), *bias = one_in(3) ? NULL : random_floats(count);
    float *y = blank(4 * count);

    micro->layer_norm(x, scale, bias, y, count, epsilon);

    const double mean = folded(FOLD_SUM, x, count, 1).value / count;
    double variance = 0;
    for (ptrdiff_t i = 0; i < count; i++) variance += (x[i] - mean) * (x[i] - mean) / count;
    for (ptrdiff_t i = 0; i < count; i++) {
        const double factor = (scale ? scale[i] : 1) / sqrt(variance + epsilon);
        expect_near(y[i], (x[i] - mean) * factor + (bias ? bias[i] : 0), 2e-6 * (1 + fabs(factor)));
    }
}

void check_error_sums(const Micro *micro, int round) {
    const ptrdiff_t count = 1 + round;
    const float *ours = random_floats(count);
    float *reference = random_floats(count);
    for (ptrdiff_t i = 0; i < count; i++) reference[i] = one_in(4) ? ours[i] : one_in(8) ? 0 : reference[i];

    const ErrorSums got = micro->error_sums(ours, reference, count);

    Total noise = {0}, energy = {0}, signal = {0}, product = {0}, total = {0}, bias = {0};
    double biased = 0, largest = 0, peak = 0, reference_peak = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        const double a = ours[i], b = reference[i], error = fabs(a - b);
        add_term(&noise, error * error), add_term(&energy, a * a), add_term(&signal, b * b);
        add_term(&product, a * b), add_term(&total, error);
        if (error > (b ? 1e-8 + 1e-5 * fabs(b) : 1e-5)) add_term(&bias, b ? error / fabs(b) : error), biased++;
        largest = fmax(largest, error), peak = fmax(peak, fabs(a)), reference_peak = fmax(reference_peak, fabs(b));
    }
    const float sums[] = {got.noise, got.energy, got.signal, got.product, got.total, got.bias};
    const Total wanted[] = {noise, energy, signal, product, total, bias};
    for (int i = 0; i < COUNT(sums); i++) expect_near(sums[i], wanted[i].value, 2e-6 * wanted[i].size);
    expect_near(got.largest, largest, 1e-7 * largest);
    expect_near(got.biased, biased, 0);
    expect_near(got.peak, peak, 0);
    expect_near(got.reference_peak, reference_peak, 0);
}
