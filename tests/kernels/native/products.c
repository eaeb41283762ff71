#include <string.h>

#include "reference.h"

static ptrdiff_t padded_columns(const Micro *micro, const Product *p) {
    return (p->columns + micro->lanes - 1) / micro->lanes * micro->lanes;
}

/* The shape and the left operand. Each row has a buffer to itself, with gaps between its taps. */
static Product random_product(const Micro *micro, int round, int is_integer) {
    Product p = {.columns = 1 + round % micro->panel, .rows = 1 + round / micro->panel % (2 * micro->tile_rows + 3)};
    p.taps = between(1, 3);
    p.depth = between(1, 18) * (is_integer ? 4 : 1);
    p.column = between(0, 5);
    p.a_signed = one_in(2);
    p.next_bytes = between(0, 4096);
    p.next = blank(p.next_bytes);
    const ptrdiff_t stride = p.depth + between(0, 3), length = (p.taps - 1) * stride + p.depth;
    ptrdiff_t *offsets = blank(p.taps * sizeof *offsets);
    for (ptrdiff_t tap = 0; tap < p.taps; tap++) offsets[tap] = tap * stride * (is_integer ? 1 : 4);
    const char **a = blank(p.rows * sizeof *a);
    for (ptrdiff_t row = 0; row < p.rows; row++)
        a[row] = is_integer ? (char *)random_bytes(length) : (char *)floats_with_specials(length);
    p.tap_offsets = offsets, p.a = a;
    return p;
}

static char *const *blank_results(const Product *p, ptrdiff_t element_bytes) {
    char **c = blank(p->rows * sizeof *c);
    for (ptrdiff_t row = 0; row < p->rows; row++) c[row] = blank((p->column + p->columns) * element_bytes);
    return c;
}

static float float_at(const Product *p, ptrdiff_t row, ptrdiff_t k) {
    return ((const float *)(p->a[row] + p->tap_offsets[k / p->depth]))[k % p->depth];
}

/* Signed inputs count from -128. */
static int unsigned_at(const Product *p, ptrdiff_t row, ptrdiff_t k) {
    const char byte = p->a[row][p->tap_offsets[k / p->depth] + k % p->depth];
    return byte_value((uint8_t)byte, p->a_signed) + 128 * p->a_signed;
}

void check_product(const Micro *micro, int round) {
    Product p = random_product(micro, round, 0);
    const ptrdiff_t padded = padded_columns(micro, &p), width = p.column + p.columns;
    const float *weights = floats_with_specials(p.taps * p.depth * padded);
    const float *bias = one_in(3) ? NULL : random_floats(width);
    const char **addend = one_in(2) ? NULL : blank(p.rows * sizeof *addend);
    for (ptrdiff_t row = 0; addend && row < p.rows; row++) addend[row] = (char *)floats_with_specials(width);
    p.panel = weights, p.bias = bias, p.addend = addend, p.c = blank_results(&p, 4);
    p.activation = random_fused_activation();

    micro->product(&p);

    for (ptrdiff_t row = 0; row < p.rows; row++) {
        expect_blank(p.c[row], 4 * p.column);
        for (ptrdiff_t column = p.column; column < width; column++) {
            Total total = {0};
            if (bias) add_term(&total, bias[column]);
            if (addend) add_term(&total, ((const float *)addend[row])[column]);
            for (ptrdiff_t k = 0; k < p.taps * p.depth; k++)
                add_term(&total, (double)float_at(&p, row, k) * weights[k * padded + column - p.column]);
            expect_activated(((float *)p.c[row])[column], p.activation, total);
        }
    }
}

/* Random weights, with every pair halved that could saturate. */
static int8_t *paired_weights(ptrdiff_t count) {
    int8_t *weights = (int8_t *)random_bytes(count);
    for (ptrdiff_t i = 0; i < count; i += 2)
        if (weights[i] + weights[i + 1] > 128 || weights[i] + weights[i + 1] < -128)
            weights[i] /= 2, weights[i + 1] /= 2;
    return weights;
}

static Excess random_excess(const Micro *micro, const Product *p) {
    const ptrdiff_t vectors = padded_columns(micro, p) / micro->lanes;
    int32_t *starts = blank(4 * (vectors + 1));
    starts[0] = between(0, 2);
    for (ptrdiff_t v = 0; v < vectors; v++) starts[v + 1] = starts[v] + between(0, 3);
    int32_t *places = blank(8 * starts[vectors]);
    for (ptrdiff_t entry = 0; entry < starts[vectors]; entry++)
        places[2 * entry] = between(0, (int)p->taps - 1), places[2 * entry + 1] = 4 * between(0, (int)p->depth / 4 - 1);
    return (Excess){starts, places, (int32_t *)paired_weights(4 * micro->lanes * starts[vectors])};
}

static int32_t excess_sum(const Micro *micro, const Product *p, const Excess *excess, ptrdiff_t row, ptrdiff_t column) {
    const int32_t *starts = excess->starts + column / micro->lanes;
    int32_t sum = 0;
    for (ptrdiff_t entry = starts[0]; entry < starts[1]; entry++) {
        const int8_t *weights = (const int8_t *)(excess->weights + entry * micro->lanes + column % micro->lanes);
        const ptrdiff_t first = excess->places[2 * entry] * p->depth + excess->places[2 * entry + 1];
        for (int k = 0; k < 4; k++) sum += unsigned_at(p, row, first + k) * weights[k];
    }
    return sum;
}

static void check_integer_product(const Micro *micro, int round, int is_paired) {
    Product p = random_product(micro, round, 1);
    const ptrdiff_t padded = padded_columns(micro, &p), width = p.column + p.columns;
    const ptrdiff_t count = p.taps * p.depth * padded;
    const int8_t *weights = is_paired ? paired_weights(count) : (int8_t *)random_bytes(count);
    const Excess excess = random_excess(micro, &p);
    const int32_t *bias = random_integers(width, 1 << 16);
    p.first_channel = between(0, 5);
    const Requant q = random_requant(between(0, REQUANT_NONE), p.first_channel + width, 18);
    p.panel = weights, p.bias = bias, p.requant = &q, p.c = blank_results(&p, result_bytes(&q));
    p.row_terms = one_in(2) ? NULL : random_integers(p.rows, 1 << 16);

    if (is_paired) micro->product_paired(&p, &excess);
    else micro->product_q8(&p);

    for (ptrdiff_t row = 0; row < p.rows; row++) {
        expect_blank(p.c[row], result_bytes(&q) * p.column);
        for (ptrdiff_t column = p.column; column < width; column++) {
            int32_t sum = bias[column] + (p.row_terms ? p.row_terms[row] : 0);
            for (ptrdiff_t k = 0; k < p.taps * p.depth; k++)
                sum += unsigned_at(&p, row, k) * weights[(k / 4 * padded + column - p.column) * 4 + k % 4];
            if (is_paired) sum += excess_sum(micro, &p, &excess, row, column - p.column);
            expect_requantized(p.c[row], column, &q, p.first_channel + column, sum);
        }
    }
}

void check_product_q8(const Micro *micro, int round) { check_integer_product(micro, round, 0); }

void check_product_paired(const Micro *micro, int round) {
    if (micro->product_paired) check_integer_product(micro, round, 1);
}

void check_product_q16(const Micro *micro, int round) {
    if (!micro->product_q16) return;
    Product p = random_product(micro, round, 0); /* the bits of a float serve as two int16 */
    const ptrdiff_t padded = padded_columns(micro, &p);
    const int16_t *weights = (int16_t *)random_bytes(4 * p.taps * p.depth * padded);
    p.panel = weights, p.c = blank_results(&p, 4);

    micro->product_q16(&p);

    for (ptrdiff_t row = 0; row < p.rows; row++) {
        expect_blank(p.c[row], 4 * p.column);
        for (ptrdiff_t column = 0; column < p.columns; column++) {
            int64_t sum = 0;
            for (ptrdiff_t k = 0; k < p.taps * p.depth; k++) {
                int16_t pair[2];
                memcpy(pair, p.a[row] + p.tap_offsets[k / p.depth] + k % p.depth * 4, 4);
                for (int i = 0; i < 2; i++) sum += (int64_t)pair[i] * weights[2 * (k * padded + column) + i];
            }
            expect_equal(((uint32_t *)p.c[row])[p.column + column], (uint32_t)sum);
        }
    }
}

void check_widen_nibbles(const Micro *micro, int round) {
    Nibbles w = {.depth = 8 * (1 + round % 9), .width = micro->lanes * between(1, 4), .block = 8 * between(1, 4)};
    const ptrdiff_t blocks = (w.depth + w.block - 1) / w.block;
    w.words = (uint32_t *)random_bytes(w.depth * w.width / 2);
    w.scales = floats_with_specials(blocks * w.width), w.zeros = random_floats(blocks * w.width);
    float *panel = blank(4 * w.depth * w.width);

    micro->widen_nibbles(&w, panel);

    for (ptrdiff_t k = 0; k < w.depth; k++)
        for (ptrdiff_t column = 0; column < w.width; column++) {
            const ptrdiff_t shared = k / w.block * w.width + column;
            const float weight = (float)(w.words[k / 8 * w.width + column] >> k % 8 * 4 & 15);
            expect_near(panel[k * w.width + column], (weight - w.zeros[shared]) * w.scales[shared], 0);
        }
}

void check_row_terms(const Micro *micro, int round) {
    const Product p = random_product(micro, round, 1);
    const int32_t factor = between(-255, 255);
    int32_t *terms = blank(4 * p.rows);

    micro->row_terms(&p, factor, terms);

    for (ptrdiff_t row = 0; row < p.rows; row++) {
        int32_t sum = 0;
        for (ptrdiff_t k = 0; k < p.taps * p.depth; k++) sum += unsigned_at(&p, row, k);
        expect_equal(terms[row], sum * factor);
    }
}
