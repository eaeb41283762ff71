#include "product_integer.h"

#include "fixed_point.h"

static void take(const Tensor *row, Stride places, const Tensor *x, Stride sources)
{
    for (size_t k = places.first, at = sources.first; k < row->size; k += places.step, at += sources.step)
        ((int32_t *)row->data)[k] = x ? nn_load_steps(x, at) : 0;
}

static int64_t sum_of(const Product *product, size_t channel, size_t bias_index)
{
    const Tensor *weights = product->weights;
    const int32_t *x = product->row->data;
    const size_t length = product->row->size, start = channel * length;
    const int32_t zero_point = weights->quant->zero_points[channel % weights->quant->channels];
    int64_t sum = product->bias ? nn_load_raw(product->bias, bias_index) : 0;
    if (weights->type == NN_INT8)
        for (size_t k = 0; k < length; k++)
            sum += (int64_t)x[k] * (((const int8_t *)weights->data)[start + k] - zero_point);
    else
        for (size_t k = 0; k < length; k++)
            sum += x[k] * (nn_load_raw(weights, start + k) - zero_point);
    return sum;
}

static size_t own_factor(const Product *product, size_t channel)
{
    return channel % (size_t)product->factors->shape[0];
}

static Factor factor_of(const Product *product, size_t channel)
{
    const int32_t *pair = (const int32_t *)product->factors->data + 2 * own_factor(product, channel);
    return (Factor){pair[0], pair[1]};
}

static void fixed_point(const Product *product, size_t channel, size_t bias_index, const Tensor *y, size_t i)
{
    nn_store_steps(y, i, nn_scale(sum_of(product, channel, bias_index), factor_of(product, channel)));
}

static void wide(const Product *product, size_t channel, size_t bias_index, const Tensor *y, size_t i)
{
    nn_store_steps(y, i, nn_scale_wide(sum_of(product, channel, bias_index), factor_of(product, channel)));
}

static void float32(const Product *product, size_t channel, size_t bias_index, const Tensor *y, size_t i)
{
    const float factor = ((const float *)product->factors->data)[own_factor(product, channel)];
    nn_store_steps(y, i, nn_whole(rintf((float)sum_of(product, channel, bias_index) * factor)));
}

/* a * b / 2^64, truncated. */
static uint64_t upper_half(uint64_t a, uint64_t b)
{
    const uint64_t a_low = (uint32_t)a, a_high = a >> 32, b_low = (uint32_t)b, b_high = b >> 32;
    const uint64_t middle = a_high * b_low + (a_low * b_low >> 32);
    return a_high * b_high + (middle >> 32) + ((a_low * b_high + (uint32_t)middle) >> 32);
}

/* In integers. The runtime's product has 53 bits, so one that is within half of its last bit of a tie is a tie. */
static void float64(const Product *product, size_t channel, size_t bias_index, const Tensor *y, size_t i)
{
    const int64_t *pair = (const int64_t *)product->factors->data + 2 * own_factor(product, channel);
    const int64_t sum = sum_of(product, channel, bias_index), size = sum < 0 ? -sum : sum;
    const int length = nn_bit_length(size), bits = 62 - length - (int)pair[1];
    int64_t fine = (int64_t)upper_half((uint64_t)size << (63 - length), (uint64_t)pair[0]); /* of 61 or 62 bits */
    fine += fine >> 61 ? 256 : 128;
    const int64_t steps = size && pair[0] && bits < 63 ? nn_saturate(nn_shift_right(fine, bits)) : 0;
    nn_store_steps(y, i, sum < 0 ? -steps : steps);
}

const Arithmetic nn_sum_fixed_point = {take, fixed_point};
const Arithmetic nn_sum_wide = {take, wide};
const Arithmetic nn_sum_float32 = {take, float32};
const Arithmetic nn_sum_float64 = {take, float64};
