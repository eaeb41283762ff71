/* Tensors, and access to their stored values. real.h reads them as real ones. */
#ifndef NN_TENSOR_H
#define NN_TENSOR_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NN_MAX_RANK 8

typedef enum { NN_FLOAT32, NN_FLOAT64, NN_INT8, NN_UINT8, NN_INT16, NN_INT32, NN_INT64, NN_BOOL } Type;

/* Whose rule turns a real value into a whole step. */
typedef enum {
    NN_ROUND_TFLITE, /* round(x / scale) + zero point, ties away from zero */
    NN_ROUND_MSLITE, /* round(x / scale + zero point), ties away from zero */
    NN_ROUND_ONNX    /* round(x / scale) + zero point, ties to even */
} Rounding;

/* real = (raw - zero point) * scale. Element i belongs to channel i / stride % channels. */
typedef struct {
    Rounding rounding;
    size_t channels, stride;
    const float *scales;
    const int32_t *zero_points;
} Quant;

/* Row-major and contiguous. */
typedef struct {
    const char *name;
    Type type;
    int rank;
    int shape[NN_MAX_RANK];
    size_t size;
    const Quant *quant; /* NULL unless it is quantised */
    void *data;
} Tensor;

/* A tensor seen as [outer, extent, inner] around one axis. */
typedef struct {
    size_t outer, extent, inner;
} Axis;

Axis nn_axis(const Tensor *t, int axis);
size_t nn_item_bytes(const Tensor *t);

static inline bool nn_is_float(const Tensor *t) { return t->type == NN_FLOAT32 || t->type == NN_FLOAT64; }

/* The stored value of an integer tensor. */
static inline int64_t nn_load_raw(const Tensor *t, size_t i)
{
    switch (t->type) {
    case NN_INT8: return ((const int8_t *)t->data)[i];
    case NN_INT16: return ((const int16_t *)t->data)[i];
    case NN_INT32: return ((const int32_t *)t->data)[i];
    case NN_INT64: return ((const int64_t *)t->data)[i];
    default: return ((const uint8_t *)t->data)[i];
    }
}

static inline int64_t nn_clamp(int64_t x, int64_t low, int64_t high) { return x < low ? low : x > high ? high : x; }

/* The least value of an 8- or 16-bit tensor. */
static inline int32_t nn_least(const Tensor *t)
{
    return t->type == NN_INT8 ? INT8_MIN : t->type == NN_INT16 ? INT16_MIN : 0;
}

/* Into an 8- or 16-bit tensor, saturating, or into an int32 one. */
static inline void nn_store_raw(const Tensor *t, size_t i, int64_t raw)
{
    if (t->type == NN_INT32)
        ((int32_t *)t->data)[i] = (int32_t)raw;
    else if (t->type == NN_INT16)
        ((int16_t *)t->data)[i] = (int16_t)nn_clamp(raw, INT16_MIN, INT16_MAX);
    else
        ((uint8_t *)t->data)[i] = (uint8_t)nn_clamp(raw, nn_least(t), nn_least(t) + UINT8_MAX);
}

/* The same in steps from the zero point, for a tensor with one scale. */
static inline int32_t nn_load_steps(const Tensor *t, size_t i)
{
    return (int32_t)nn_load_raw(t, i) - t->quant->zero_points[0];
}

static inline void nn_store_steps(const Tensor *t, size_t i, int64_t steps)
{
    nn_store_raw(t, i, steps + t->quant->zero_points[0]);
}

/* A whole number as an integer, bounded so that the conversion is defined. NaN becomes 0. */
static inline int64_t nn_whole(float x)
{
    return isnan(x) ? 0 : x <= -0x1p31f ? INT32_MIN : x >= 0x1p31f ? INT32_MAX : (int32_t)x;
}

#endif
