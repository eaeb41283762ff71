/* Matrix products, a register tile at a time. Dense convolutions are products too: see `Product`. */
#pragma once

#include "activation.h"
#include "requant.h"

#define TILE_ROWS 6

/* Walks `Product.next` once in the course of all tiles, so that weights arrive from memory meanwhile. */
typedef struct {
    uintptr_t at, step;
} Fetch;

INLINE void fetch(Fetch *ahead) {
    __builtin_prefetch((const void *)ahead->at, 0, 2);
    ahead->at += ahead->step;
}

INLINE vf multiply_add(vf sum, vf a, vf b, const int words) {
#ifdef HAS_PAIRED_DOT4
    if (words) return (vf)dot2((vi)sum, (vi)a, (vi)b);
#endif
    return fmadd(a, b, sum);
}

/* An element fills a lane: it is a float or, with `words`, two int16 whose sums are int32. */
INLINE void tile_of_lanes(const Product *p, ptrdiff_t first, Fetch *shared, const int rows, const int vectors,
                          const int words) {
    const ptrdiff_t column = p->column, last = p->columns - (vectors - 1) * LANES, depth = p->depth;
    const float *w = p->panel;
    Fetch ahead = *shared;
    vf sum[TILE_ROWS][TILE_VECTORS];
    UNROLL for (int v = 0; v < vectors; v++) {
        vf bias = splat(0);
        if (p->bias) bias = load((const float *)p->bias + column + v * LANES, v < vectors - 1 ? LANES : last);
        UNROLL for (int r = 0; r < rows; r++) sum[r][v] = bias;
    }
    for (ptrdiff_t tap = 0; tap < p->taps; tap++) {
        const float *a[TILE_ROWS];
        UNROLL for (int r = 0; r < rows; r++) a[r] = (const float *)(p->a[first + r] + p->tap_offsets[tap]);
        for (ptrdiff_t k = 0; k < depth; k++, w += vectors * LANES) {
            vf b[TILE_VECTORS];
            fetch(&ahead);
            UNROLL for (int v = 0; v < vectors; v++) b[v] = load(w + v * LANES, LANES);
            UNROLL for (int r = 0; r < rows; r++) {
                vf x = splat(a[r][k]);
                UNROLL for (int v = 0; v < vectors; v++) sum[r][v] = multiply_add(sum[r][v], x, b[v], words);
            }
        }
    }
    *shared = ahead;
    const Bounds bounds = inline_bounds(p->activation);
    const char *const *addends = p->addend;
    char *const *results = p->c + first;
    UNROLL for (int r = 0; r < rows; r++) {
        float *c = (float *)results[r] + column;
        UNROLL for (int v = 0; v < vectors; v++) {
            const ptrdiff_t n = v < vectors - 1 ? LANES : last;
            if (addends) sum[r][v] += load((const float *)addends[first + r] + column + v * LANES, n);
            store(c + v * LANES, words ? sum[r][v] : clamp(sum[r][v], bounds.low, bounds.high), n);
        }
    }
    if (!bounds.complete) activate_rows(results, rows, column, p->columns, p->activation);
}

/* Inputs are made unsigned by flipping their top bit; the bias makes up for it. The mask comes from memory
 * so that the compiler cannot flip in a scalar register, from which broadcasting is slow. */
INLINE vi sign_flip(const Product *p) {
    static const int32_t masks[2][16] = {{0}, {[0 ... 15] = (int32_t)0x80808080}};
    return iload(masks[p->a_signed != 0], LANES);
}

/* Adds the products of `quads` groups of 4 bytes from each row, and returns the weights that follow theirs. */
INLINE const int32_t *add_run(vi sum[][TILE_ROWS], const char *const *a, ptrdiff_t quads, vi flip, const int32_t *w,
                              Fetch *ahead, const int rows, const int vectors) {
    vi b[TILE_VECTORS];
#ifdef HAS_DOT4
    for (ptrdiff_t k = 0; k < quads; k++, w += vectors * LANES) {
        fetch(ahead);
        UNROLL for (int v = 0; v < vectors; v++) b[v] = iload(w + v * LANES, LANES);
        UNROLL for (int r = 0; r < rows; r++) {
            int32_t four;
            memcpy(&four, a[r] + 4 * k, 4);
            const vi x = isplat(four) ^ flip;
            UNROLL for (int v = 0; v < vectors; v++) sum[v][r] = dot4(sum[v][r], x, b[v]);
        }
    }
#else
    /* Widening a vector's worth of each row at once leaves the inner loop little but multiplications. */
    int32_t widened[2][TILE_ROWS][LANES];
    for (ptrdiff_t start = 0; start < quads; start += LANES) {
        const ptrdiff_t count = quads - start < LANES ? quads - start : LANES;
        UNROLL for (int r = 0; r < rows; r++) {
            const vi x = iload(a[r] + 4 * start, count) ^ flip;
            UNROLL for (int half = 0; half < 2; half++) store(widened[half][r], (vf)unsigned_half(x, half), LANES);
        }
        _Pragma("GCC unroll 1") for (ptrdiff_t k = 0; k < count; k++, w += vectors * LANES) {
            fetch(ahead);
            UNROLL for (int half = 0; half < 2; half++) {
                UNROLL for (int v = 0; v < vectors; v++) b[v] = signed_half(iload(w + v * LANES, LANES), half);
                UNROLL for (int r = 0; r < rows; r++) {
                    const vi x = isplat(widened[half][r][k]);
                    UNROLL for (int v = 0; v < vectors; v++) sum[v][r] = dot2(sum[v][r], x, b[v]);
                }
            }
        }
    }
#endif
    return w;
}

INLINE void begin_sums(vi sum[][TILE_ROWS], const Product *p, ptrdiff_t first, const int rows, const int vectors) {
    const ptrdiff_t last = p->columns - (vectors - 1) * LANES;
    UNROLL for (int v = 0; v < vectors; v++) {
        vi bias = iload((const int32_t *)p->bias + p->column + v * LANES, v < vectors - 1 ? LANES : last);
        UNROLL for (int r = 0; r < rows; r++) sum[v][r] = bias;
    }
    if (p->row_terms)
        UNROLL for (int r = 0; r < rows; r++)
            UNROLL for (int v = 0; v < vectors; v++) sum[v][r] = iadd(sum[v][r], isplat(p->row_terms[first + r]));
}

INLINE void store_sums(vi sum[][TILE_ROWS], const Product *p, ptrdiff_t first, const int rows, const int vectors) {
    const ptrdiff_t column = p->column, last = p->columns - (vectors - 1) * LANES;
    char *results[TILE_ROWS];
    const Requant *q = p->requant;
    const ptrdiff_t channel = p->first_channel + column;
    UNROLL for (int r = 0; r < rows; r++) results[r] = p->c[first + r];
    UNROLL for (int v = 0; v < vectors; v++)
        requantize(q, sum[v], rows, rows, results, column + v * LANES, channel + v * LANES,
                   v < vectors - 1 ? LANES : last);
}

INLINE void tile_q8(const Product *p, ptrdiff_t first, Fetch *shared, const int rows, const int vectors) {
    const ptrdiff_t depth = p->depth;
    const vi flip = sign_flip(p);
    const int32_t *w = p->panel;
    Fetch ahead = *shared;
    vi sum[TILE_VECTORS][TILE_ROWS];
    begin_sums(sum, p, first, rows, vectors);
    for (ptrdiff_t tap = 0; tap < p->taps; tap++) {
        const char *a[TILE_ROWS];
        UNROLL for (int r = 0; r < rows; r++) a[r] = p->a[first + r] + p->tap_offsets[tap];
        w = add_run(sum, a, depth / 4, flip, w, &ahead, rows, vectors);
    }
    *shared = ahead;
    store_sums(sum, p, first, rows, vectors);
}

/* A function per tile size, so that each keeps its sums in registers. */
typedef void (*TileFunction)(const Product *, ptrdiff_t first, Fetch *);

#define TILE(rows, vectors)                                                               \
    static void f32_##rows##x##vectors(const Product *p, ptrdiff_t first, Fetch *ahead) { \
        tile_of_lanes(p, first, ahead, rows, vectors, 0);                                 \
    }                                                                                     \
    static void q8_##rows##x##vectors(const Product *p, ptrdiff_t first, Fetch *ahead) {  \
        tile_q8(p, first, ahead, rows, vectors);                                          \
    }
#define F32_NAME(rows, vectors) f32_##rows##x##vectors,
#define Q8_NAME(rows, vectors) q8_##rows##x##vectors,
#define EACH_HEIGHT(X, vectors) X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors) X(5, vectors) X(6, vectors)
#if TILE_VECTORS == 4
#define EACH_TILE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) EACH_HEIGHT(X, 3) EACH_HEIGHT(X, 4)
#else
#define EACH_TILE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2)
#endif

EACH_TILE(TILE)

INLINE void sweep(const Product *p, const TileFunction *tiles, ptrdiff_t steps_per_tile) {
    const ptrdiff_t steps = (p->rows + TILE_ROWS - 1) / TILE_ROWS * steps_per_tile;
    const ptrdiff_t step = steps ? p->next_bytes / steps : 0;
    Fetch ahead = {(uintptr_t)p->next, (uintptr_t)(step < 64 ? step : 64)};
    tiles += (p->columns - 1) / LANES * TILE_ROWS;
    for (ptrdiff_t first = 0, rows; first < p->rows; first += rows) {
        /* The last two tiles share what is left, since a tile of one or two rows waits on its loads. */
        const ptrdiff_t left = p->rows - first;
        rows = left <= TILE_ROWS ? left : left < 2 * TILE_ROWS ? (left + 1) / 2 : TILE_ROWS;
        tiles[rows - 1](p, first, &ahead);
    }
}

static void product(const Product *p) {
    static const TileFunction tiles[] = {EACH_TILE(F32_NAME)};
    sweep(p, tiles, p->taps * p->depth);
}

static void product_q8(const Product *p) {
    static const TileFunction tiles[] = {EACH_TILE(Q8_NAME)};
    sweep(p, tiles, p->taps * p->depth / 4);
}

INLINE uint32_t lane_sum(vu v) {
#if LANES == 16
    v += SHUFFLE(v, 8, 9, 10, 11, 12, 13, 14, 15, 0, 1, 2, 3, 4, 5, 6, 7);
    v += SHUFFLE(v, 4, 5, 6, 7, 0, 1, 2, 3, 12, 13, 14, 15, 8, 9, 10, 11);
#elif LANES == 8
    v += SHUFFLE(v, 4, 5, 6, 7, 0, 1, 2, 3);
#endif
    return v[0] + v[1] + v[2] + v[3];
}

static void row_terms(const Product *p, int32_t factor, int32_t *terms) {
    const ptrdiff_t quads = p->depth / 4;
    const vi flip = sign_flip(p), ones = isplat(0x01010101), last_ones = (vi)only_first((vf)ones, quads % LANES, 0);
    for (ptrdiff_t row = 0; row < p->rows; row++) {
        vi sums = {0};
        for (ptrdiff_t tap = 0; tap < p->taps; tap++) {
            const char *a = p->a[row] + p->tap_offsets[tap];
            EACH_VECTOR(quads, sums = dot4(sums, iload(a + 4 * i, n) ^ flip, n == LANES ? ones : last_ones));
        }
        terms[row] = (int32_t)(lane_sum((vu)sums) * (uint32_t)factor);
    }
}
