#include "softmax_onnx.h"

static int64_t mantissa(float x, int *exponent) { return (int32_t)(frexpf(x, exponent) * 0x1p24f); }

/* a * b / c, rounded once with ties to even. None is negative. */
static int64_t quotient(float a, float b, float c)
{
    int exponents[3];
    if (!(isfinite(a) && isfinite(b) && isfinite(c) && a > 0 && b > 0 && c > 0))
        return 0;
    const int64_t dividend = mantissa(a, &exponents[0]) * mantissa(b, &exponents[1]);
    const int64_t unshifted = mantissa(c, &exponents[2]);
    const int shift = exponents[2] - exponents[0] - exponents[1] + 24;
    const int64_t divisor = unshifted << nn_clamp(shift, 0, 32), whole = dividend / divisor;
    return whole + (2 * (dividend % divisor) + whole % 2 > divisor);
}

void nn_softmax_onnx(const Tensor *x, const Tensor *y, int axis, const Tensor *exponentials, float gain)
{
    const float *powers = exponentials->data;
    const Axis around = nn_axis(x, axis);
    const size_t step = around.inner, span = around.extent * step;
    for (size_t line = 0; line < around.outer * step; line++) {
        const size_t start = line / step * span + line % step, end = start + span;
        int64_t peak = INT8_MIN;
        float sum = 0;
        for (size_t i = start; i < end; i += step)
            peak = nn_load_raw(x, i) > peak ? nn_load_raw(x, i) : peak;
        for (size_t i = start; i < end; i += step)
            sum += powers[peak - nn_load_raw(x, i)];
        for (size_t i = start; i < end; i += step)
            nn_store_steps(y, i, quotient(powers[peak - nn_load_raw(x, i)], gain, sum));
    }
}
