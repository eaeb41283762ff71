#include "reference.h"

/* Between them the rounds meet every float16, and they overlap so as to meet every tail. */
#define HALVES_PER_ROUND (65536 / ROUNDS)

static double half_value(uint16_t bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const double size = exponent == 31  ? (fraction ? NAN : INFINITY)
                        : exponent == 0 ? ldexp(fraction, -24)
                                        : ldexp(1024 + fraction, exponent - 25);
    return bits >> 15 ? -size : size;
}

static void expect_same(float got, double want) {
    expect_near(got, want, 0);
    if (want == 0) expect_equal(!signbit(got), !signbit(want));
}

void check_from_half(const Micro *micro, int round) {
    const ptrdiff_t count = HALVES_PER_ROUND + round % micro->lanes;
    uint16_t *x = blank(2 * count);
    float *y = blank(4 * count);
    for (ptrdiff_t i = 0; i < count; i++) x[i] = (uint16_t)(round * HALVES_PER_ROUND + i);

    micro->from_half(x, y, count);

    for (ptrdiff_t i = 0; i < count; i++) expect_same(y[i], half_value(x[i]));
}

/* A float16 itself, the tie that follows it, and the floats on either side of that tie. */
static float near_half(uint16_t bits, int which) {
    const double value = half_value(bits);
    const double next = (bits & 0x7fff) == 0x7bff ? copysign(65536, value) : half_value(bits + 1);
    const float tie = (float)((value + next) / 2);
    return (float[]){(float)value, tie, nextafterf(tie, -INFINITY), nextafterf(tie, INFINITY)}[which];
}

void check_to_half(const Micro *micro, int round) {
    const ptrdiff_t swept = 4 * HALVES_PER_ROUND, count = swept + round % micro->lanes;
    float *x = random_floats(count);
    uint16_t *y = blank(2 * count);
    for (ptrdiff_t i = 0; i < swept; i++) x[i] = near_half((uint16_t)(round * HALVES_PER_ROUND + i / 4), i % 4);
    for (ptrdiff_t i = swept; i < count; i++) x[i] = ldexpf(x[i], between(-149, 127));

    micro->to_half(x, y, count);

    for (ptrdiff_t i = 0; i < count; i++) expect_same((float)half_value(y[i]), nearest_half(x[i]));
}

void check_from_int32(const Micro *micro, int round) {
    const ptrdiff_t count = round % (4 * micro->lanes);
    int32_t *x = blank(4 * count);
    float *y = blank(4 * count);
    for (ptrdiff_t i = 0; i < count; i++) x[i] = (between(0, INT32_MAX - 1) >> between(0, 30)) * (one_in(2) ? 1 : -1);

    micro->from_int32(x, y, count);

    for (ptrdiff_t i = 0; i < count; i++) expect_near(y[i], (float)x[i], 0);
}

static double quantized(float steps, int32_t zero_point, Ties ties) {
    if (isnan(steps)) return zero_point;
    if (ties == TIES_AWAY_AFTER_ZERO_POINT) return roundf(steps + (float)zero_point);
    return (ties == TIES_AWAY ? round(steps) : rint(steps)) + zero_point;
}

void check_quantize(const Micro *micro, int round) {
    const ptrdiff_t count = round % (4 * micro->lanes);
    const int is_signed = one_in(2), zero_point = random_byte_value(is_signed), low = is_signed ? -128 : 0;
    const Ties ties = between(0, TIES_EVEN);
    const float scale = one_in(2) ? 0x1p-6f : uniform(0.005f, 0.05f);
    float *x = floats_with_specials(count);
    uint8_t *y = blank(count);
    for (ptrdiff_t i = 0; i < count; i++) {
        if (one_in(2)) x[i] = ((float)between(-260, 260) + 0.5f) * scale;
        if (one_in(4)) x[i] = one_in(4) ? x[i] * 1e20f : nextafterf(x[i], 0);
    }

    micro->quantize(x, y, count, scale, zero_point, is_signed, ties);

    for (ptrdiff_t i = 0; i < count; i++) {
        const double want = limited(quantized(x[i] / scale, zero_point, ties), low, low + 255);
        expect_equal(byte_value(y[i], is_signed), (int)want);
    }
}

void check_dequantize(const Micro *micro, int round) {
    const ptrdiff_t count = round % (4 * micro->lanes);
    const int is_signed = one_in(2), zero_point = random_byte_value(is_signed);
    const float scale = uniform(0.005f, 0.05f);
    const uint8_t *x = random_bytes(count);
    float *y = blank(4 * count);

    micro->dequantize(x, y, count, scale, zero_point, is_signed);

    for (ptrdiff_t i = 0; i < count; i++)
        expect_near(y[i], (byte_value(x[i], is_signed) - zero_point) * (double)scale, 0);
}
