/* Each transform against its matrix. They are those of Lavin and Gray, "Fast Algorithms for Convolutional Neural
 * Networks" (2015), except that F(2x2, 3x3) has the sign of its last point reversed. */
#include "reference.h"

typedef double Matrix[6][6];

static const struct {
    Matrix weights, input, output;
} transforms[] = {
    [4] = {
        .weights = {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}},
        .input = {{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, -1, 0, 1}},
        .output = {{1, 1, 1, 0}, {0, 1, -1, 1}},
    },
    [6] = {
        .weights = {{1. / 4, 0, 0}, {-1. / 6, -1. / 6, -1. / 6}, {-1. / 6, 1. / 6, -1. / 6},
                    {1. / 24, 1. / 12, 1. / 6}, {1. / 24, -1. / 12, 1. / 6}, {0, 0, 1}},
        .input = {{4, 0, -5, 0, 1, 0}, {0, -4, -4, 1, 1, 0}, {0, 4, -4, -1, 1, 0},
                  {0, -2, -1, 2, 1, 0}, {0, 2, -1, -2, 1, 0}, {0, 4, 0, -5, 0, 1}},
        .output = {{1, 1, 1, 1, 1, 0}, {0, 1, -1, 2, -2, 0}, {0, 1, 1, 4, 4, 0}, {0, 1, -1, 8, -8, 1}},
    },
};

/* One element of m x m', where x is square and its elements are `stride` apart. */
static Total transformed(const Matrix m, ptrdiff_t row, ptrdiff_t column, const float *x, ptrdiff_t size,
                         ptrdiff_t stride) {
    Total total = {0};
    for (ptrdiff_t i = 0; i < size * size; i++) {
        const double factor = m[row][i / size] * m[column][i % size];
        if (factor) add_term(&total, factor * x[i * stride]);
    }
    return total;
}

/* A tile whose existing pixels just fill their buffer. Input tiles may be cut on any side, output tiles on two. */
static Tile tile_of(ptrdiff_t size, ptrdiff_t channels, int is_input) {
    Tile t = {.size = size, .channels = channels};
    t.bottom = t.right = is_input ? t.size : t.size - 2;
    if (one_in(2)) {
        if (is_input) t.top = between(0, 2), t.left = between(0, 2);
        t.bottom = between(t.top + 1, t.bottom), t.right = between(t.left + 1, t.right);
    }
    t.point_stride = t.channels + between(0, 2);
    t.pixel_stride = t.channels + between(0, 2);
    t.row_stride = (t.right - t.left) * t.pixel_stride + between(0, 2);
    t.origin = -t.top * t.row_stride - t.left * t.pixel_stride;
    return t;
}

static Tile random_tile(const Micro *micro, int round, int is_input) {
    return tile_of(one_in(2) ? 4 : 6, 1 + round % (2 * micro->lanes + 1), is_input);
}

static int exists(const Tile *t, ptrdiff_t row, ptrdiff_t column) {
    return row >= t->top && row < t->bottom && column >= t->left && column < t->right;
}

static ptrdiff_t pixel(const Tile *t, ptrdiff_t row, ptrdiff_t column) {
    return t->origin + row * t->row_stride + column * t->pixel_stride;
}

static ptrdiff_t image_length(const Tile *t) { return pixel(t, t->bottom - 1, t->right - 1) + t->channels; }
static ptrdiff_t points_length(const Tile *t) { return (t->size * t->size - 1) * t->point_stride + t->channels; }

void check_winograd_weights(const Micro *micro, int round) {
    const ptrdiff_t size = one_in(2) ? 4 : 6, count = (1 + round % 3) * micro->lanes;
    const float *taps = random_floats(9 * count);
    float *points = blank(4 * size * size * count);

    micro->winograd_weights(size, taps, count, points);

    for (ptrdiff_t point = 0; point < size * size; point++)
        for (ptrdiff_t i = 0; i < count; i++) {
            const Total total = transformed(transforms[size].weights, point / size, point % size, taps + i, 3, count);
            expect_activated(points[point * count + i], NULL, total);
        }
}

void check_winograd_input(const Micro *micro, int round) {
    const Tile t = random_tile(micro, round, 1);
    const float *x = random_floats(image_length(&t));
    float *points = blank(4 * points_length(&t));

    micro->winograd_input(&t, x, points);

    for (ptrdiff_t channel = 0; channel < t.channels; channel++) {
        float padded[36];
        for (ptrdiff_t i = 0; i < t.size * t.size; i++)
            padded[i] = exists(&t, i / t.size, i % t.size) ? x[pixel(&t, i / t.size, i % t.size) + channel] : 0;
        for (ptrdiff_t i = 0; i < t.size * t.size; i++) {
            const Total total = transformed(transforms[t.size].input, i / t.size, i % t.size, padded, t.size, 1);
            expect_activated(points[i * t.point_stride + channel], NULL, total);
        }
    }
    expect_blank(points + t.channels, 4 * (t.point_stride - t.channels));
}

void check_winograd_output(const Micro *micro, int round) {
    const Tile t = random_tile(micro, round, 0);
    const float *points = floats_with_specials(points_length(&t));
    const float *bias = one_in(3) ? NULL : random_floats(t.channels);
    const float *addend = one_in(2) ? NULL : random_floats(image_length(&t));
    const Activation *f = random_fused_activation();
    float *y = blank(4 * image_length(&t));

    const int said_finite = micro->winograd_output(&t, points, bias, addend, y, f);

    int finite = 1;
    for (ptrdiff_t row = 0; row < t.bottom; row++)
        for (ptrdiff_t column = 0; column < t.right; column++)
            for (ptrdiff_t channel = 0; channel < t.channels; channel++) {
                const ptrdiff_t at = pixel(&t, row, column) + channel;
                Total total =
                    transformed(transforms[t.size].output, row, column, points + channel, t.size, t.point_stride);
                if (bias) add_term(&total, bias[channel]);
                if (addend) add_term(&total, addend[at]);
                finite &= isfinite(total.value) != 0;
                expect_activated(y[at], f, total);
            }
    expect_equal(said_finite != 0, finite);
    if (t.right > 1) expect_blank(y + t.channels, 4 * (t.pixel_stride - t.channels));
}

void check_winograd_input_q8(const Micro *micro, int round) {
    if (!micro->winograd_input_q8) return;
    const Tile t = tile_of(6, 2 * micro->lanes * (1 + round % 3), 1);
    const int is_signed = one_in(2), zero_point = random_byte_value(is_signed);
    const uint8_t *x = random_bytes(image_length(&t));
    int16_t *points = blank(4 * (35 * t.point_stride + t.channels / 2));

    micro->winograd_input_q8(&t, (const char *)x, is_signed, zero_point, (int32_t *)points);

    for (ptrdiff_t channel = 0; channel < t.channels; channel++) {
        float centred[36] = {0};
        for (ptrdiff_t i = 0; i < 36; i++)
            if (exists(&t, i / 6, i % 6))
                centred[i] = (float)(byte_value(x[pixel(&t, i / 6, i % 6) + channel], is_signed) - zero_point);
        for (ptrdiff_t i = 0; i < 36; i++) {
            const Total total = transformed(transforms[6].input, i / 6, i % 6, centred, 6, 1);
            expect_equal(points[2 * i * t.point_stride + channel], (int64_t)total.value);
        }
    }
}

/* The points are those of small whole numbers, times 576 and less the factor 4 of each axis's last point. */
void check_winograd_output_q8(const Micro *micro, int round) {
    if (!micro->winograd_output_q8) return;
    const Tile t = tile_of(6, 1 + round % (2 * micro->lanes + 1), 0);
    const ptrdiff_t first_channel = between(0, 5);
    const Requant q = random_requant(between(0, REQUANT_NONE), first_channel + t.channels, 22);
    const int32_t *bias = one_in(3) ? NULL : random_integers(t.channels, 1 << 16);
    int32_t *points = random_integers(points_length(&t), 1 << 16);
    float *plain = blank(4 * points_length(&t));
    for (ptrdiff_t i = 0; i < points_length(&t); i++) {
        const ptrdiff_t point = i / t.point_stride;
        plain[i] = (float)points[i];
        points[i] *= 576 / (point / 6 == 5 ? 4 : 1) / (point % 6 == 5 ? 4 : 1);
    }
    char *y = blank(result_bytes(&q) * image_length(&t));

    micro->winograd_output_q8(&t, points, bias, y, &q, first_channel);

    for (ptrdiff_t row = 0; row < t.bottom; row++)
        for (ptrdiff_t column = 0; column < t.right; column++)
            for (ptrdiff_t channel = 0; channel < t.channels; channel++) {
                const Total total = transformed(transforms[6].output, row, column, plain + channel, 6, t.point_stride);
                const int32_t sum = (int32_t)total.value + (bias ? bias[channel] : 0);
                expect_requantized(y, pixel(&t, row, column) + channel, &q, first_channel + channel, sum);
            }
}
