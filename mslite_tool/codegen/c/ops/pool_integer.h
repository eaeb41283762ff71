/* Pooling of quantised values, as each runtime rounds it. */
#ifndef NN_POOL_INTEGER_H
#define NN_POOL_INTEGER_H

#include "taps.h"

typedef enum {
    NN_POOL_RAW_MAX,
    NN_POOL_RAW_AVERAGE,    /* ties away from zero */
    NN_POOL_RAW_AVERAGE_UP, /* ties upward */
    NN_POOL_ONNX_AVERAGE,   /* summed in single precision */
    NN_POOL_ONNX_WHOLE      /* the average of the whole image, summed in integers */
} IntegerPooling;

/* With count_pads, padding counts towards a mean's divisor. */
void nn_pool_integer(const Tensor *x, const Tensor *y, IntegerPooling kind, const Window *window, bool count_pads);

#endif
