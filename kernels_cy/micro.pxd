# Mirrors the headers in simd/, which have the contracts.

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t


cdef extern from "simd/micro.h" nogil:
    ctypedef int ActivationKind
    ctypedef int BinaryKind
    ctypedef int Ties

    ctypedef enum FoldKind:
        FOLD_SUM, FOLD_SUM_SQUARES, FOLD_MAX, FOLD_MIN, FOLD_PROD

    ctypedef enum RequantKind:
        REQUANT_FIXED_POINT, REQUANT_FIXED_POINT_UP, REQUANT_FLOAT64, REQUANT_FLOAT32, REQUANT_NONE

    enum:
        ACT_CLIP, ACT_SIGMOID, ACT_TANH, BIN_MUL, FOLD_COLUMNS, TIES_EVEN

    ctypedef struct Activation:
        ActivationKind kind
        float a, b, scale, shift

    ctypedef struct Requant:
        RequantKind kind
        const int32_t *multiplier
        const int32_t *exponent
        const double *real
        const float *single
        int32_t zero_point, low, high
        int enlarges

    ctypedef struct Product:
        ptrdiff_t rows, taps, depth, column, columns
        const char **a
        const ptrdiff_t *tap_offsets
        const void *panel
        const void *bias
        const char **addend
        char **c
        const char *next
        ptrdiff_t next_bytes
        const Activation *activation
        const Requant *requant
        ptrdiff_t first_channel
        int a_signed
        const int32_t *row_terms

    ctypedef struct Excess:
        const int32_t *starts
        const int32_t *places
        const int32_t *weights

    ctypedef struct Nibbles:
        ptrdiff_t depth, width, block
        const uint32_t *words
        const float *scales
        const float *zeros

    ctypedef struct DepthwiseRow:
        ptrdiff_t kernel_h, kernel_w, stride, dilation, pad, width, out_width, channels
        const char **rows
        const void *weights
        const void *bias
        char *y
        const Activation *activation
        const Requant *requant
        int x_signed
        int32_t zero_point

    ctypedef struct Tile:
        ptrdiff_t size, channels, point_stride, row_stride, pixel_stride, origin, top, bottom, left, right

    ctypedef struct Sum:
        const Requant *requant
        int32_t zero_points[2]
        int is_signed

    ctypedef struct Rows:
        const float *data
        ptrdiff_t stride, step

    ctypedef struct ErrorSums:
        float noise, energy, signal, product, total, bias, biased, largest, peak, reference_peak

    ctypedef struct Micro:
        const char *name
        ptrdiff_t lanes, panel, tile_rows
        void (*product)(const Product *) noexcept nogil
        void (*product_q8)(const Product *) noexcept nogil
        void (*row_terms)(const Product *, int32_t, int32_t *) noexcept nogil
        void (*depthwise)(const DepthwiseRow *) noexcept nogil
        void (*depthwise_q8)(const DepthwiseRow *) noexcept nogil
        void (*winograd_weights)(ptrdiff_t, const float *, ptrdiff_t, float *) noexcept nogil
        void (*winograd_input)(const Tile *, const float *, float *) noexcept nogil
        int (*winograd_output)(const Tile *, const float *, const float *, const float *, float *,
                               const Activation *) noexcept nogil
        void (*activate)(const float *, float *, ptrdiff_t, const Activation *) noexcept nogil
        void (*binary)(BinaryKind, Rows, Rows, Rows, float *, ptrdiff_t, ptrdiff_t, ptrdiff_t,
                       const Activation *) noexcept nogil
        void (*add_q8)(const Sum *, const char *, const char *, char *, ptrdiff_t) noexcept nogil
        float (*fold)(FoldKind, const float *, ptrdiff_t) noexcept nogil
        void (*fold_columns)(FoldKind, const float *, ptrdiff_t, ptrdiff_t, float, float *, ptrdiff_t) noexcept nogil
        void (*fold_pixels)(FoldKind, const float **, const float *, ptrdiff_t, float, float *,
                            ptrdiff_t) noexcept nogil
        void (*softmax)(const float *, float *, ptrdiff_t, float, int) noexcept nogil
        void (*layer_norm)(const float *, const float *, const float *, float *, ptrdiff_t, float) noexcept nogil
        ErrorSums (*error_sums)(const float *, const float *, ptrdiff_t) noexcept nogil
        void (*from_half)(const uint16_t *, float *, ptrdiff_t) noexcept nogil
        void (*to_half)(const float *, uint16_t *, ptrdiff_t) noexcept nogil
        void (*from_int32)(const int32_t *, float *, ptrdiff_t) noexcept nogil
        void (*quantize)(const float *, uint8_t *, ptrdiff_t, float, int32_t, int, Ties) noexcept nogil
        void (*dequantize)(const uint8_t *, float *, ptrdiff_t, float, int32_t, int) noexcept nogil
        void (*product_paired)(const Product *, const Excess *) noexcept nogil
        void (*product_q16)(const Product *) noexcept nogil
        void (*winograd_input_q8)(const Tile *, const char *, int, int32_t, int32_t *) noexcept nogil
        void (*winograd_output_q8)(const Tile *, const int32_t *, const int32_t *, char *, const Requant *,
                                   ptrdiff_t) noexcept nogil
        void (*widen_nibbles)(const Nibbles *, float *) noexcept nogil

    const Micro *micro_available(int index)


cdef extern from "simd/transpose.h" nogil:
    void transpose(const char *x, ptrdiff_t x_stride, char *y, ptrdiff_t y_stride, ptrdiff_t rows, ptrdiff_t columns)
