/* The micro-kernels' contract. micro.c is compiled once per instruction set, and each build fills one
 * `Micro` table. No micro-kernel reads or writes outside the elements that its arguments describe.
 * Strides are in elements unless a comment says bytes. */
#ifndef MSLITE_MICRO_H
#define MSLITE_MICRO_H

#include <stddef.h>
#include <stdint.h>

typedef enum {
    ACT_CLIP, ACT_LEAKY_RELU, ACT_ELU, ACT_HARD_SIGMOID, ACT_HARD_SWISH, ACT_SIGMOID, ACT_SILU, ACT_TANH,
    ACT_GELU, ACT_GELU_TANH, ACT_SOFTPLUS, ACT_ERF, ACT_EXP, ACT_LOG, ACT_SIN, ACT_COS, ACT_ABS, ACT_NEG,
    ACT_SIGN, ACT_SQUARE, ACT_SQRT, ACT_RSQRT, ACT_RECIPROCAL, ACT_FLOOR, ACT_CEIL, ACT_ROUND, ACT_POWER,
    ACT_HALF_RANGE, ACT_ROUND_TO_HALF
} ActivationKind;

/* f(x) * scale + shift, where `a` and `b` are the parameters of f. Clipping to infinities is the identity. */
typedef struct {
    ActivationKind kind;
    float a, b, scale, shift;
} Activation;

typedef enum { BIN_ADD, BIN_SUB, BIN_MUL, BIN_DIV, BIN_MIN, BIN_MAX, BIN_SQUARED_DIFFERENCE, BIN_PRELU } BinaryKind;
typedef enum { FOLD_SUM, FOLD_SUM_SQUARES, FOLD_MAX, FOLD_MIN, FOLD_PROD } FoldKind;
#define FOLD_COLUMNS 128 /* the most that `fold_columns` takes */
typedef enum { TIES_AWAY, TIES_AWAY_AFTER_ZERO_POINT, TIES_EVEN } Ties;
typedef enum { REQUANT_FIXED_POINT, REQUANT_FIXED_POINT_UP, REQUANT_FLOAT64, REQUANT_FLOAT32, REQUANT_NONE } RequantKind;

/* From int32 sums to 8 bits (or, for REQUANT_NONE, to int32). The arrays have an entry per channel. */
typedef struct {
    RequantKind kind;
    const int32_t *multiplier, *exponent; /* REQUANT_FIXED_POINT: multiplier * 2^(exponent - 31) */
    const double *real;                   /* REQUANT_FLOAT64 */
    const float *single;                  /* the same in float32, for both float kinds */
    int32_t zero_point, low, high;
    int enlarges; /* some exponent is positive */
} Requant;

/* `rows` rows of a product against one packed panel of at most `Micro.panel` columns.
 * Row i is the concatenation of `taps` runs of `depth` elements, which start at a[i] + tap_offsets[t] bytes.
 * The results go to columns [column, column + columns) of c[i], plus the same columns of addend[i]. */
typedef struct {
    ptrdiff_t rows, taps, depth, column, columns;
    const char *const *a;
    const ptrdiff_t *tap_offsets;
    const void *panel; /* [taps * depth][columns rounded up to whole vectors], integers in groups of 4 */
    const void *bias;  /* indexed like a row of c; may be NULL for floats */
    const char *const *addend;
    char *const *c;
    const char *next; /* `next_bytes` that will be needed soon are fetched on the way */
    ptrdiff_t next_bytes;
    const Activation *activation; /* may be NULL */
    const Requant *requant;
    ptrdiff_t first_channel; /* of column 0, in `requant` */
    int a_signed;
    const int32_t *row_terms; /* added to every sum of a row; may be NULL */
} Product;

/* What was taken out of a panel's 8-bit weights, so that no two neighbours of one sign add up to more than 128.
 * Vector v of the panel has the entries from starts[v] to starts[v + 1]. Each has a tap and a byte of a row in
 * `places`, and in `weights` a vector for the four bytes from there, which keeps to the same bound. */
typedef struct {
    const int32_t *starts, *places, *weights;
} Excess;

/* `depth` rows of a panel of 4-bit weights, 8 of a column to a word, the first in the low bits. Each `block` rows
 * share a row of `scales` and of `zeros`. All rows have `width` elements, a whole number of vectors. */
typedef struct {
    ptrdiff_t depth, width, block;
    const uint32_t *words;
    const float *scales, *zeros;
} Nibbles;

/* One output row of a channels-last depthwise convolution. */
typedef struct {
    ptrdiff_t kernel_h, kernel_w, stride, dilation, pad, width, out_width, channels;
    const char *const *rows; /* one per kernel row; NULL is padding */
    const void *weights;     /* [kernel_h][kernel_w][channels]: floats, or int16 values in uint32 */
    const void *bias;
    char *y;
    const Activation *activation;
    const Requant *requant;
    int x_signed;
    int32_t zero_point;
} DepthwiseRow;

/* A Winograd tile: `size` x `size` points, `point_stride` apart, of `channels` values each.
 * Only pixels in [top, bottom) x [left, right) of the tile exist; `origin` is the offset of its corner. */
typedef struct {
    ptrdiff_t size, channels, point_stride, row_stride, pixel_stride, origin, top, bottom, left, right;
} Tile;

/* y = requant(scale(a) + scale(b)), where scale(x) = ((x - zero_point) << 20) in fixed point.
 * Channels 0 and 1 of `requant` scale the operands, and channel 2 their sum. No exponent is positive.
 * With REQUANT_FLOAT32, y = a * single[0] + (b * single[1] + single[2]), and each sum is rounded once. */
typedef struct {
    const Requant *requant;
    int32_t zero_points[2];
    int is_signed;
} Sum;

/* A matrix operand of an element-wise loop; `step` between columns is 0 or 1. */
typedef struct {
    const float *data;
    ptrdiff_t stride, step;
} Rows;

/* Sums of (a - b)^2, a^2, b^2, a * b and |a - b|; the sum and count of MindSpore Lite's mean bias; and the
 * greatest |a - b|, |a| and |b|. */
typedef struct {
    float noise, energy, signal, product, total, bias, biased, largest, peak, reference_peak;
} ErrorSums;

typedef struct {
    const char *name;
    ptrdiff_t lanes, panel, tile_rows;
    void (*product)(const Product *);
    void (*product_q8)(const Product *);
    /* `factor` times the sum of the unsigned bytes of each row: what a zero point in the weights adds. */
    void (*row_terms)(const Product *, int32_t factor, int32_t *terms);
    void (*depthwise)(const DepthwiseRow *);
    void (*depthwise_q8)(const DepthwiseRow *);
    void (*winograd_weights)(ptrdiff_t size, const float *taps, ptrdiff_t count, float *points);
    void (*winograd_input)(const Tile *, const float *x, float *points);
    /* Returns 0 if a result is not finite. */
    int (*winograd_output)(const Tile *, const float *points, const float *bias, const float *addend, float *y,
                           const Activation *);
    void (*activate)(const float *x, float *y, ptrdiff_t n, const Activation *);
    /* y = activation(kind(a, b) + addend); `addend.data` may be NULL. */
    void (*binary)(BinaryKind, Rows a, Rows b, Rows addend, float *y, ptrdiff_t y_stride, ptrdiff_t rows,
                   ptrdiff_t n, const Activation *);
    void (*add_q8)(const Sum *, const char *a, const char *b, char *y, ptrdiff_t n);
    float (*fold)(FoldKind, const float *x, ptrdiff_t n);
    void (*fold_columns)(FoldKind, const float *x, ptrdiff_t stride, ptrdiff_t rows, float scale, float *y,
                         ptrdiff_t n);
    /* Combines `count` pixels; FOLD_SUM weighs them if `weights` is given. */
    void (*fold_pixels)(FoldKind, const float *const *pixels, const float *weights, ptrdiff_t count, float scale,
                        float *y, ptrdiff_t n);
    void (*softmax)(const float *x, float *y, ptrdiff_t n, float beta, int logarithm);
    void (*layer_norm)(const float *x, const float *scale, const float *bias, float *y, ptrdiff_t n, float epsilon);
    ErrorSums (*error_sums)(const float *a, const float *b, ptrdiff_t n);
    void (*from_half)(const uint16_t *x, float *y, ptrdiff_t n);
    void (*to_half)(const float *x, uint16_t *y, ptrdiff_t n);
    void (*from_int32)(const int32_t *x, float *y, ptrdiff_t n);
    void (*quantize)(const float *x, uint8_t *y, ptrdiff_t n, float scale, int32_t zero_point, int is_signed, Ties);
    void (*dequantize)(const uint8_t *x, float *y, ptrdiff_t n, float scale, int32_t zero_point, int is_signed);
    /* `product_q8` with an instruction that adds two products in 16 bits; NULL where that gains nothing. */
    void (*product_paired)(const Product *, const Excess *);
    /* Where there is that one: see winograd_q8.h. An element of the points and of this product is two int16.
     * An input tile has a multiple of 2 * `lanes` channels, and `first_channel` is an output tile's in the `Requant`. */
    void (*product_q16)(const Product *);
    void (*winograd_input_q8)(const Tile *, const char *x, int is_signed, int32_t zero_point, int32_t *points);
    void (*winograd_output_q8)(const Tile *, const int32_t *points, const int32_t *bias, char *y, const Requant *,
                               ptrdiff_t first_channel);
    void (*widen_nibbles)(const Nibbles *, float *panel); /* (weight - zero) * scale */
} Micro;

/* The tables that this machine can run, best first; NULL past the last. */
const Micro *micro_available(int index);

#endif
