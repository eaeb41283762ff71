/* Winograd's F(4x4, 3x3) on 8-bit images, without rounding. It serves the instruction sets that multiply 16-bit
 * values as fast as 8-bit ones.
 *
 * A transformed input is at most 100 * 255, which fits an int16. Transformed weights are whole numbers once each
 * axis is scaled by 24 (by 6 at its last point, so that they fit as well). The sums then wrap, but they are 576 times
 * the result modulo 2^32, and that determines any result within 2^25. */
#pragma once

#include "product.h"

#ifdef HAS_PAIRED_DOT4

#define INVERSE_OF_9 0x38e38e39u /* modulo 2^32; 576 is 9 * 2^6 */

INLINE void whole_input_line(vs *d, int step) {
    const vs a = d[0], b = d[step], c = d[2 * step], e = d[3 * step], f = d[4 * step], g = d[5 * step];
    const vs even1 = f - c * 4, odd1 = e - b * 4, even2 = f - c, odd2 = (e - b) * 2;
    d[0] = (a - c) * 4 + even2, d[step] = even1 + odd1, d[2 * step] = even1 - odd1;
    d[3 * step] = even2 + odd2, d[4 * step] = even2 - odd2, d[5 * step] = g - e - odd2 * 2;
}

INLINE void whole_output_line(vu *m, int step) {
    const vu even1 = m[step] + m[2 * step], odd1 = m[step] - m[2 * step];
    const vu even2 = m[3 * step] + m[4 * step], odd2 = (m[3 * step] - m[4 * step]) * 2;
    m[0] += even1 + even2, m[step] = odd1 + odd2, m[2 * step] = even1 + even2 * 4;
    m[3 * step] = odd1 + (odd2 + m[5 * step]) * 4;
}

static void winograd_input_q8(const Tile *shared, const char *x, int is_signed, int32_t zero_point, int32_t *points) {
    const Tile t = *shared;
    /* A signed byte is widened as an unsigned one; flipping its top bit then adds 128. */
    const int16_t flip = is_signed ? 128 : 0, zero = (int16_t)(zero_point + flip);
    for (ptrdiff_t channel = 0; channel < t.channels; channel += 2 * LANES) {
        vs d[36];
        UNROLL for (int row = 0; row < 6; row++) {
            UNROLL for (int column = 0; column < 6; column++) {
                const ptrdiff_t at = t.origin + row * t.row_stride + column * t.pixel_stride + channel;
                const int exists = row >= t.top && row < t.bottom && column >= t.left && column < t.right;
                d[row * 6 + column] = exists ? (load_words(x + at) ^ flip) - zero : (vs){0};
            }
            whole_input_line(d + row * 6, 1);
        }
        UNROLL for (int column = 0; column < 6; column++) {
            whole_input_line(d + column, 6);
            UNROLL for (int row = 0; row < 6; row++)
                store(points + (row * 6 + column) * t.point_stride + channel / 2, (vf)d[row * 6 + column], LANES);
        }
    }
}

INLINE void whole_output(const Tile *t, const int32_t *points, const int32_t *bias, char *y, const Requant *q,
                         ptrdiff_t first_channel, ptrdiff_t channel, ptrdiff_t n) {
    const ptrdiff_t size = q->kind == REQUANT_NONE ? 4 : 1;
    const vi offset = bias ? iload(bias + channel, n) : isplat(0);
    vu m[36];
    UNROLL for (int column = 0; column < 6; column++) {
        UNROLL for (int row = 0; row < 6; row++)
            m[row * 6 + column] = (vu)iload(points + (row * 6 + column) * t->point_stride + channel, n);
        whole_output_line(m + column, 6);
    }
    for (int row = 0; row < 4 && row < t->bottom; row++) {
        vi sums[4];
        char *pixels[4];
        vu line[6];
        UNROLL for (int column = 0; column < 6; column++) line[column] = m[row * 6 + column];
        whole_output_line(line, 1);
        UNROLL for (int column = 0; column < 4; column++) {
            sums[column] = iadd((vi)(line[column] * INVERSE_OF_9) >> 6, offset);
            pixels[column] = y + size * (t->origin + row * t->row_stride + (column < t->right) * column * t->pixel_stride);
        }
        requantize(q, sums, 4, t->right < 4 ? t->right : 4, pixels, channel, first_channel + channel, n);
    }
}

static void winograd_output_q8(const Tile *shared, const int32_t *points, const int32_t *bias, char *y,
                               const Requant *q, ptrdiff_t first_channel) {
    const Tile t = *shared;
    EACH_VECTOR(t.channels, whole_output(&t, points, bias, y, q, first_channel, i, n));
}

#define WORD_TILE(rows, vectors)                                                          \
    static void i16_##rows##x##vectors(const Product *p, ptrdiff_t first, Fetch *ahead) { \
        tile_of_lanes(p, first, ahead, rows, vectors, 1);                                 \
    }
#define I16_NAME(rows, vectors) i16_##rows##x##vectors,

EACH_TILE(WORD_TILE)

static void product_q16(const Product *p) {
    static const TileFunction tiles[] = {EACH_TILE(I16_NAME)};
    sweep(p, tiles, p->taps * p->depth);
}

#endif
