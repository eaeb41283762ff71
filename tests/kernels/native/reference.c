#include "reference.h"

void add_term(Total *total, double term) {
    total->value += term;
    if (isfinite(term)) total->size += fabs(term);
}

double larger(double a, double b) { return isnan(a) || a > b ? a : b; }
double smaller(double a, double b) { return isnan(a) || a < b ? a : b; }
double limited(double x, double low, double high) { return smaller(larger(x, low), high); }

double nearest_half(double x) {
    if (!isfinite(x) || x == 0) return x;
    const double spacing = ldexp(1, (ilogb(x) < -14 ? -14 : ilogb(x)) - 10), nearest = rint(x / spacing) * spacing;
    return fabs(nearest) > 65504 ? copysign(INFINITY, x) : nearest;
}

static double function_of(ActivationKind kind, double x, double a, double b) {
    switch (kind) {
    case ACT_CLIP: return limited(x, a, b);
    case ACT_LEAKY_RELU: return x < 0 ? a * x : x;
    case ACT_ELU: return b * (x < 0 ? a * expm1(x) : x);
    case ACT_HARD_SIGMOID: return limited(a * x + b, 0, 1);
    case ACT_HARD_SWISH: return x * limited(a * x + b, 0, 1);
    case ACT_SIGMOID: return 1 / (1 + exp(-x));
    case ACT_SILU: return x / (1 + exp(-x));
    case ACT_TANH: return tanh(x);
    case ACT_GELU: return x * erfc(-x * M_SQRT1_2) / 2;
    case ACT_GELU_TANH: return x * (1 + tanh(sqrt(M_2_PI) * (x + 0.044715 * x * x * x))) / 2;
    case ACT_SOFTPLUS: return x > 50 ? x : log1p(exp(x));
    case ACT_ERF: return erf(x);
    case ACT_EXP: return exp(x);
    case ACT_LOG: return log(x);
    case ACT_SIN: return sin(x);
    case ACT_COS: return cos(x);
    case ACT_ABS: return fabs(x);
    case ACT_NEG: return -x;
    case ACT_SIGN: return x > 0 ? 1 : x < 0 ? -1 : x;
    case ACT_SQUARE: return x * x;
    case ACT_SQRT: return sqrt(x);
    case ACT_RSQRT: return 1 / sqrt(x);
    case ACT_RECIPROCAL: return 1 / x;
    case ACT_FLOOR: return floor(x);
    case ACT_CEIL: return ceil(x);
    case ACT_ROUND: return rint(x);
    case ACT_POWER: return pow(x, a);
    case ACT_HALF_RANGE: return fabs(x) < 0x1p-14 || isinf(nearest_half(x)) ? nearest_half(x) : x;
    case ACT_ROUND_TO_HALF: return nearest_half(x);
    }
    return NAN;
}

double activated(const Activation *f, double x) {
    return f ? function_of(f->kind, x, f->a, f->b) * f->scale + f->shift : x;
}

const Activation *random_fused_activation(void) {
    static const Activation choices[] = {
        {ACT_CLIP, 0, INFINITY, 1, 0},
        {ACT_CLIP, -1, 2, 1, 0},
        {ACT_CLIP, -1, 2, 0.5f, 0.25f},
        {ACT_HARD_SWISH, 1.0f / 6, 0.5f, 1, 0},
        {ACT_TANH, 0, 0, -1, 0.5f},
    };
    return one_in(3) ? NULL : &choices[between(0, COUNT(choices) - 1)];
}

void expect_activated(float got, const Activation *f, Total total) {
    expect_near(got, activated(f, total.value), 5e-7 * (total.size + 1));
}

int byte_value(uint8_t byte, int is_signed) { return is_signed ? (int8_t)byte : byte; }
int random_byte_value(int is_signed) { return byte_value((uint8_t)between(0, 255), is_signed); }

/* Both roundings are of whole numbers over powers of two, so the second is exact in a double. */
int32_t times_fixed_point(int32_t x, int32_t multiplier, int exponent) {
    if (exponent > 0) x = (int32_t)((uint32_t)x << exponent);
    const int64_t high = ((int64_t)x * multiplier + (1 << 30)) >> 31;
    return (int32_t)round(ldexp((double)high, exponent < 0 ? exponent : 0));
}

Requant random_requant(RequantKind kind, ptrdiff_t channels, int bits) {
    int32_t *multiplier = blank(4 * channels), *exponent = blank(4 * channels);
    double *real = blank(8 * channels);
    float *single = blank(4 * channels);
    const int is_signed = one_in(2), narrowed = one_in(2), may_enlarge = one_in(4);
    Requant q = {.kind = kind, .multiplier = multiplier, .exponent = exponent, .real = real, .single = single};
    q.zero_point = random_byte_value(is_signed);
    q.low = (is_signed ? -128 : 0) + narrowed * between(0, 100);
    q.high = (is_signed ? 127 : 255) - narrowed * between(0, 100);
    for (ptrdiff_t i = 0; i < channels; i++) {
        multiplier[i] = one_in(2) ? 1 << 30 : between(1 << 30, INT32_MAX); /* a power of two makes ties */
        exponent[i] = one_in(8) ? between(-31, may_enlarge ? 3 : 0) : 7 - bits + between(-1, 1);
        if (exponent[i] > 0 && !may_enlarge) exponent[i] = 0;
        real[i] = ldexp(multiplier[i], exponent[i] - 31), single[i] = (float)real[i];
        q.enlarges |= exponent[i] > 0;
    }
    return q;
}

ptrdiff_t result_bytes(const Requant *q) { return q->kind == REQUANT_NONE ? 4 : 1; }

void expect_requantized(const void *y, ptrdiff_t index, const Requant *q, ptrdiff_t channel, int32_t sum) {
    double steps = 0;
    switch (q->kind) {
    case REQUANT_NONE: expect_equal(((const int32_t *)y)[index], sum); return;
    case REQUANT_FIXED_POINT: steps = times_fixed_point(sum, q->multiplier[channel], q->exponent[channel]); break;
    case REQUANT_FIXED_POINT_UP: {
        const int exponent = q->exponent[channel];
        const int32_t high = times_fixed_point(sum, q->multiplier[channel], exponent > 0 ? exponent : 0);
        steps = floor(ldexp(high, exponent < 0 ? exponent : 0) + 0.5);
        break;
    }
    case REQUANT_FLOAT64: steps = round(sum * q->real[channel]); break;
    case REQUANT_FLOAT32: steps = rintf((float)sum * (float)q->real[channel]); break;
    }
    const int got = byte_value(((const uint8_t *)y)[index], q->low < 0);
    expect_equal(got, (int)limited(steps + q->zero_point, q->low, q->high));
}
