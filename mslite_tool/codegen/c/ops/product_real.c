#include "product_real.h"

#include "real.h"

static void take(const Tensor *row, Stride places, const Tensor *x, Stride sources)
{
    for (size_t k = places.first, at = sources.first; k < row->size; k += places.step, at += sources.step)
        ((double *)row->data)[k] = x ? nn_load(x, at) : 0;
}

static double real_sum(const Tensor *row, const Tensor *weights, size_t start)
{
    const double *x = row->data;
    double a = 0, b = 0, c = 0, d = 0; /* four sums, so that an addition need not wait for the last */
    size_t k = 0;
    if (weights->type == NN_FLOAT32) {
        const float *w = (const float *)weights->data + start;
        for (; k + 4 <= row->size; k += 4) {
            a += x[k] * w[k];
            b += x[k + 1] * w[k + 1];
            c += x[k + 2] * w[k + 2];
            d += x[k + 3] * w[k + 3];
        }
    }
    for (; k < row->size; k++)
        a += x[k] * nn_load(weights, start + k);
    return (a + b) + (c + d);
}

static void multiply(const Product *product, size_t channel, size_t bias_index, const Tensor *y, size_t i)
{
    const double sum = real_sum(product->row, product->weights, channel * product->row->size);
    nn_store(y, i, product->bias ? sum + nn_load(product->bias, bias_index) : sum);
}

const Arithmetic nn_sum_real = {take, multiply};
