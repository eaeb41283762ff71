/* Compiled once per instruction set, with ISA set to its name and ISA_<name> defined. */
#include "micro.h"

#include "convert.h"
#include "depthwise.h"
#include "elementwise.h"
#include "errors.h"
#include "fold.h"
#include "paired.h"
#include "product.h"
#include "winograd.h"
#include "winograd_q8.h"

#define TABLE_(isa) const Micro micro_##isa = {.name = #isa,
#define TABLE(isa) TABLE_(isa)

TABLE(ISA)
    .lanes = LANES,
    .panel = TILE_VECTORS * LANES,
    .tile_rows = TILE_ROWS,
    .product = product,
    .product_q8 = product_q8,
    .row_terms = row_terms,
    .depthwise = depthwise,
    .depthwise_q8 = depthwise_q8,
    .winograd_weights = winograd_weights,
    .winograd_input = winograd_input,
    .winograd_output = winograd_output,
    .activate = activate,
    .binary = binary,
    .add_q8 = add_q8,
    .fold = fold,
    .fold_columns = fold_columns,
    .fold_pixels = fold_pixels,
    .softmax = softmax,
    .layer_norm = layer_norm,
    .error_sums = error_sums,
    .from_half = from_half,
    .to_half = to_half,
    .from_int32 = from_int32,
    .quantize = quantize,
    .dequantize = dequantize,
#ifdef HAS_PAIRED_DOT4
    .product_paired = product_paired,
    .product_q16 = product_q16,
    .winograd_input_q8 = winograd_input_q8,
    .winograd_output_q8 = winograd_output_q8,
#endif
    .widen_nibbles = widen_nibbles,
};
