/* TFLite's integer LSTM: int8 weights and activations, with 16-bit gates and cell state. */
#ifndef NN_LSTM_H
#define NN_LSTM_H

#include "fixed_functions.h"

/* Weights, and the factor that scales their products. What a layer lacks has none. */
typedef struct {
    const Tensor *weights, *bias;
    Factor factor;
} Term;

typedef struct {
    Term input, recurrent, peephole, norm;
    int32_t least_variance;
} Gate;

typedef struct {
    Gate gates[4]; /* input, forget, cell, output. Without weights, the first is one minus the second. */
    Term projection;
    Factor hidden_factor;
    int32_t hidden_zero, cell_power, cell_clip, projection_clip; /* a clip of 0 is none */
    bool backward;
    const Tensor *first_h, *first_c, *h, *c; /* the state before the sequence, and after it */
    const Tensor *scratch;                   /* int16 [4, cells] */
} Lstm;

/* x and y are [time, batch, features]. */
void nn_lstm(const Tensor *x, const Tensor *y, const Lstm *lstm);

#endif
