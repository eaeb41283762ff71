/* Bilinear resizing of raw channels-last values, as the source runtime rounds it. */
#ifndef NN_BILINEAR_H
#define NN_BILINEAR_H

#include "tensor.h"

/* For each position of the result: the two that it lies between, and the second's weight. */
typedef struct {
    const Tensor *lower, *upper, *weight;
} Neighbours;

/* Exact, with weights in 1024ths; or rounded to float32 after each weight, after their product and the value, or
 * after their product and the sum. */
typedef enum { NN_WEIGH_FIXED, NN_WEIGH_IN_TURN, NN_WEIGH_PAIRED, NN_WEIGH_FUSED } Weighing;

typedef struct {
    Weighing weighing;
    bool half, away; /* before it is truncated, the sum gains a half: upward, or away from zero */
} Mixing;

void nn_bilinear(const Tensor *x, const Tensor *y, const Neighbours *rows, const Neighbours *columns,
                 const Mixing *rule);

#endif
