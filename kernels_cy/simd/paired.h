/* The 8-bit product on an instruction that would saturate, given weights with which it cannot: see `Excess`. */
#pragma once

#include "product.h"

#ifdef HAS_PAIRED_DOT4

typedef struct {
    Product product; /* first, so that a tile finds the rest from it */
    Excess excess;
} Paired;

#define FLIP ((int32_t)0x80808080)

/* The mask is volatile so that it stays in memory: no register can be spared for it. */
INLINE vi unsigned_quad(const char *a, const int is_signed) {
    static const volatile vi flip = {FLIP, FLIP, FLIP, FLIP, FLIP, FLIP, FLIP, FLIP};
    int32_t four;
    memcpy(&four, a, 4);
    return is_signed ? isplat(four) ^ flip : isplat(four);
}

INLINE void add_paired(vi sum[][TILE_ROWS], const Product *p, ptrdiff_t first, Fetch *shared, const int rows,
                       const int vectors, const int is_signed) {
    const Excess *excess = &((const Paired *)p)->excess;
    const ptrdiff_t depth = p->depth;
    const int32_t *w = p->panel;
    Fetch ahead = *shared;
    for (ptrdiff_t tap = 0; tap < p->taps; tap++) {
        const char *a[TILE_ROWS];
        UNROLL for (int r = 0; r < rows; r++) a[r] = p->a[first + r] + p->tap_offsets[tap];
        for (ptrdiff_t k = 0; k < depth; k += 4, w += vectors * LANES) {
            vi b[TILE_VECTORS];
            fetch(&ahead);
            UNROLL for (int v = 0; v < vectors; v++) b[v] = iload(w + v * LANES, LANES);
            UNROLL for (int r = 0; r < rows; r++) {
                const vi x = unsigned_quad(a[r] + k, is_signed);
                UNROLL for (int v = 0; v < vectors; v++) sum[v][r] = paired_dot4(sum[v][r], x, b[v]);
            }
        }
    }
    *shared = ahead;
    UNROLL for (int v = 0; v < vectors; v++)
        for (ptrdiff_t entry = excess->starts[v], end = excess->starts[v + 1]; entry < end; entry++) {
            const ptrdiff_t at = p->tap_offsets[excess->places[2 * entry]] + excess->places[2 * entry + 1];
            const vi b = iload(excess->weights + entry * LANES, LANES);
            UNROLL for (int r = 0; r < rows; r++)
                sum[v][r] = paired_dot4(sum[v][r], unsigned_quad(p->a[first + r] + at, is_signed), b);
        }
}

INLINE void tile_paired(const Product *p, ptrdiff_t first, Fetch *ahead, const int rows, const int vectors,
                        const int is_signed) {
    vi sum[TILE_VECTORS][TILE_ROWS];
    begin_sums(sum, p, first, rows, vectors);
    add_paired(sum, p, first, ahead, rows, vectors, is_signed);
    store_sums(sum, p, first, rows, vectors);
}

#define PAIRED_TILES(rows, vectors)                                                      \
    static void u8_##rows##x##vectors(const Product *p, ptrdiff_t first, Fetch *ahead) { \
        tile_paired(p, first, ahead, rows, vectors, 0);                                  \
    }                                                                                    \
    static void s8_##rows##x##vectors(const Product *p, ptrdiff_t first, Fetch *ahead) { \
        tile_paired(p, first, ahead, rows, vectors, 1);                                  \
    }
#define U8_NAME(rows, vectors) u8_##rows##x##vectors,
#define S8_NAME(rows, vectors) s8_##rows##x##vectors,

EACH_TILE(PAIRED_TILES)

static void product_paired(const Product *p, const Excess *excess) {
    static const TileFunction for_unsigned[] = {EACH_TILE(U8_NAME)}, for_signed[] = {EACH_TILE(S8_NAME)};
    const Paired paired = {*p, *excess};
    sweep(&paired.product, p->a_signed ? for_signed : for_unsigned, p->taps * p->depth / 4);
}

#endif
