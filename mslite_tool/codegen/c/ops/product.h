/* What convolutions and matrix products share: a row of inputs times each row of the weights. */
#ifndef NN_PRODUCT_H
#define NN_PRODUCT_H

#include "tensor.h"

typedef struct Product Product;

/* Places in a tensor: `first`, and then every `step`th. */
typedef struct {
    size_t first, step;
} Stride;

typedef struct {
    /* Fill these places of the row, up to its end, from those of x. Without an x, fill them with zeros. */
    void (*take)(const Tensor *row, Stride places, const Tensor *x, Stride sources);
    /* y[i] = the row times row `channel` of the weights, plus bias[bias_index]. */
    void (*multiply)(const Product *product, size_t channel, size_t bias_index, const Tensor *y, size_t i);
} Arithmetic;

struct Product {
    const Arithmetic *arithmetic;
    const Tensor *weights, *bias; /* the bias may be NULL */
    const Tensor *factors;        /* that scale each channel's integer sum */
    const Tensor *row;            /* scratch, as long as a row of weights */
};

#endif
