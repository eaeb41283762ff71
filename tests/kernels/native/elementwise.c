#include <float.h>

#include "reference.h"

/* Of every size, and now and then at an edge of some function. */
static float awkward_float(void) {
    static const float edges[] = {0, 0.5f, 1, 1.5f, 2.5f, 88.7f, 88.8f, 104.5f, 65504, 65520, 0x1p23f - 0.5f,
                                  0x1p23f + 1, 1e30f, FLT_MAX, FLT_MIN, 1e-42f, INFINITY, NAN};
    if (one_in(3)) return uniform(-6, 6);
    const float sign = one_in(2) ? 1 : -1;
    return sign * (one_in(2) ? edges[between(0, COUNT(edges) - 1)] : exp2f(uniform(-26, 8)));
}

static double slack_of(ActivationKind kind, double x, double y) {
    switch (kind) {
    case ACT_CLIP: case ACT_LEAKY_RELU: case ACT_ABS: case ACT_NEG: case ACT_SIGN: case ACT_SQUARE: case ACT_SQRT:
    case ACT_RECIPROCAL: case ACT_FLOOR: case ACT_CEIL: case ACT_ROUND: case ACT_HALF_RANGE: case ACT_ROUND_TO_HALF:
        return 0;
    /* These have a factor between 0 and 1 whose error is absolute. */
    case ACT_HARD_SIGMOID: return 2 * FLT_EPSILON;
    case ACT_HARD_SWISH: case ACT_GELU: case ACT_GELU_TANH: return 2 * FLT_EPSILON * fabs(x) + FLT_MIN;
    default: return 4 * FLT_EPSILON * fabs(y) + FLT_MIN;
    }
}

void check_activate(const Micro *micro, int round) {
    const int kinds = ACT_ROUND_TO_HALF + 1;
    const ptrdiff_t count = round / kinds;
    Activation f = {.kind = round % kinds, .scale = one_in(2) ? 1 : -0.5f, .shift = one_in(4) ? 3 : 0};
    f.a = uniform(0.1f, 0.5f), f.b = uniform(0.5f, 1);
    float *x = blank(4 * count), *y = blank(4 * count);
    for (ptrdiff_t i = 0; i < count; i++) x[i] = awkward_float();

    micro->activate(x, y, count, &f);

    const Activation plain = {f.kind, f.a, f.b, 1, 0};
    for (ptrdiff_t i = 0; i < count; i++) {
        const float unscaled = (float)activated(&plain, x[i]);
        const double want = (double)unscaled * f.scale + f.shift;
        expect_near(y[i], want, slack_of(f.kind, x[i], unscaled) + (f.shift ? FLT_EPSILON * fabs(want) : 0));
    }
}

static Rows random_operand(ptrdiff_t rows, ptrdiff_t count) {
    Rows x = {.step = !one_in(3)};
    const ptrdiff_t length = x.step ? count : 1;
    x.stride = one_in(3) ? 0 : length + between(0, 2);
    x.data = floats_with_specials((rows - 1) * x.stride + length);
    return x;
}

static double element(Rows x, ptrdiff_t row, ptrdiff_t i) { return x.data[row * x.stride + i * x.step]; }

static double combined(BinaryKind kind, double a, double b) {
    switch (kind) {
    case BIN_ADD: return a + b;
    case BIN_SUB: return a - b;
    case BIN_MUL: return a * b;
    case BIN_DIV: return a / b;
    case BIN_MIN: return smaller(a, b);
    case BIN_MAX: return larger(a, b);
    case BIN_SQUARED_DIFFERENCE: return (a - b) * (a - b);
    case BIN_PRELU: return a < 0 ? a * b : a;
    }
    return NAN;
}

void check_binary(const Micro *micro, int round) {
    const BinaryKind kind = between(0, BIN_PRELU);
    const ptrdiff_t count = 1 + round % (3 * micro->lanes), rows = between(1, 4), stride = count + between(0, 2);
    const Rows a = random_operand(rows, count), b = random_operand(rows, count);
    const Rows addend = one_in(2) ? (Rows){0} : random_operand(rows, count);
    const Activation *f = random_fused_activation();
    float *y = blank(4 * ((rows - 1) * stride + count));

    micro->binary(kind, a, b, addend, y, stride, rows, count, f);

    for (ptrdiff_t row = 0; row < rows; row++) {
        for (ptrdiff_t i = 0; i < count; i++) {
            Total total = {0};
            add_term(&total, combined(kind, element(a, row, i), element(b, row, i)));
            if (addend.data) add_term(&total, element(addend, row, i));
            expect_activated(y[row * stride + i], f, total);
        }
        if (row < rows - 1) expect_blank(y + row * stride + count, 4 * (stride - count));
    }
}

static void check_add_in_float32(const Micro *micro, ptrdiff_t count) {
    const float terms[] = {one_in(2) ? 0.5f : uniform(0.01f, 2), one_in(2) ? 1 : uniform(0.01f, 2), uniform(-99, 99)};
    Requant q = random_requant(REQUANT_FLOAT32, 0, 0);
    q.single = terms, q.zero_point = 0;
    const Sum sum = {.requant = &q, .is_signed = q.low < 0};
    const uint8_t *a = random_bytes(count), *b = random_bytes(count);
    uint8_t *y = blank(count);

    micro->add_q8(&sum, (const char *)a, (const char *)b, (char *)y, count);

    for (ptrdiff_t i = 0; i < count; i++) {
        const float second = fmaf((float)byte_value(b[i], sum.is_signed), terms[1], terms[2]);
        const float total = fmaf((float)byte_value(a[i], sum.is_signed), terms[0], second);
        expect_equal(byte_value(y[i], sum.is_signed), (int)limited(rintf(total), q.low, q.high));
    }
}

void check_add_q8(const Micro *micro, int round) {
    const ptrdiff_t count = round % (4 * micro->lanes);
    if (one_in(3)) return check_add_in_float32(micro, count);
    int32_t multiplier[3], exponent[3];
    for (int k = 0; k < 3; k++) {
        multiplier[k] = one_in(2) ? 1 << 30 : between(1 << 30, INT32_MAX);
        exponent[k] = k < 2 ? between(-3, 0) : between(-21, -18);
    }
    Requant q = random_requant(REQUANT_FIXED_POINT, 0, 0);
    q.multiplier = multiplier, q.exponent = exponent;
    Sum sum = {.requant = &q, .is_signed = q.low < 0};
    for (int k = 0; k < 2; k++) sum.zero_points[k] = random_byte_value(sum.is_signed);
    const uint8_t *a = random_bytes(count), *b = random_bytes(count), *operands[] = {a, b};
    char *y = blank(count);

    micro->add_q8(&sum, (const char *)a, (const char *)b, y, count);

    for (ptrdiff_t i = 0; i < count; i++) {
        int32_t total = 0;
        for (int k = 0; k < 2; k++) {
            const int32_t steps = byte_value(operands[k][i], sum.is_signed) - sum.zero_points[k];
            total += times_fixed_point(steps * (1 << 20), multiplier[k], exponent[k]);
        }
        expect_requantized(y, i, &q, 2, total);
    }
}
