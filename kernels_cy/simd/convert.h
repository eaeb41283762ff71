/* Between float32 and float16 or integers. */
#pragma once

#include "maths.h"
#include "micro.h"

static void from_half(const uint16_t *x, float *y, ptrdiff_t count) {
    EACH_VECTOR(count, {
        uint16_t halves[LANES] = {0};
        memcpy(halves, x + i, 2 * (size_t)n);
        store(y + i, widen_half(halves), n);
    });
}

static void to_half(const float *x, uint16_t *y, ptrdiff_t count) {
    EACH_VECTOR(count, {
        uint16_t halves[LANES];
        narrow_half(halves, load(x + i, n));
        memcpy(y + i, halves, 2 * (size_t)n);
    });
}

static void from_int32(const int32_t *x, float *y, ptrdiff_t count) {
    EACH_VECTOR(count, store(y + i, to_float(iload(x + i, n)), n));
}

INLINE vi round_away(vf x) {
    vi whole = to_int(x);
    return whole + to_int((x - to_float(whole)) * 2);
}

static void quantize(const float *x, uint8_t *y, ptrdiff_t count, float scale, int32_t zero_point, int is_signed,
                     Ties ties) {
    const int32_t low = is_signed ? -128 : 0;
    EACH_VECTOR(count, {
        vf steps = load(x + i, n) / scale;
        steps = clamp(pick(steps == steps, steps, splat(0)), -1024, 1024);
        vi raw = ties == TIES_AWAY_AFTER_ZERO_POINT
                     ? round_away(steps + (float)zero_point)
                     : (ties == TIES_AWAY ? round_away(steps) : to_int(round_even(steps))) + zero_point;
        store_bytes(y + i, imin(imax(raw, isplat(low)), isplat(low + 255)), n);
    });
}

static void dequantize(const uint8_t *x, float *y, ptrdiff_t count, float scale, int32_t zero_point, int is_signed) {
    EACH_VECTOR(count, store(y + i, to_float(load_bytes(x + i, n, is_signed) - zero_point) * scale, n));
}

static void widen_nibbles(const Nibbles *shared, float *panel) {
    const Nibbles w = *shared;
    for (ptrdiff_t first = 0, block = 0; first < w.depth; first += w.block, block++) {
        const ptrdiff_t end = first + w.block < w.depth ? first + w.block : w.depth;
        for (ptrdiff_t v = 0; v < w.width; v += LANES) {
            const vf scale = load(w.scales + block * w.width + v, LANES);
            const vf zero = load(w.zeros + block * w.width + v, LANES);
            for (ptrdiff_t k = first; k < end; k += 8) {
                const vu word = (vu)iload(w.words + (k >> 3) * w.width + v, LANES);
                UNROLL for (int i = 0; i < 8; i++)
                    store(panel + (k + i) * w.width + v, (to_float((vi)(word >> 4 * i & 15)) - zero) * scale, LANES);
            }
        }
    }
}
