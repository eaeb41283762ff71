/* Holds every entry of every `Micro` table that this machine can run to a scalar reference. */
#include <stdio.h>

#include "harness.h"

#define EACH_ENTRY(X)                                                                           \
    X(product) X(product_q8) X(row_terms) X(depthwise) X(depthwise_q8)                          \
    X(winograd_weights) X(winograd_input) X(winograd_output) X(activate) X(binary) X(add_q8)    \
    X(fold) X(fold_columns) X(fold_pixels) X(softmax) X(layer_norm) X(error_sums)               \
    X(from_half) X(to_half) X(from_int32) X(quantize) X(dequantize)                          \
    X(product_paired) X(product_q16) X(winograd_input_q8) X(winograd_output_q8) X(widen_nibbles)

#define DECLARATION(entry) Check check_##entry;
EACH_ENTRY(DECLARATION)

#define ROW(entry) {#entry, check_##entry},
static const struct {
    const char *entry;
    Check *run;
} checks[] = {EACH_ENTRY(ROW)};

_Static_assert(offsetof(Micro, product) + COUNT(checks) * sizeof(void (*)(void)) == sizeof(Micro),
               "every entry of Micro needs a check");

int main(void) {
    const Micro *micro;
    for (int index = 0; (micro = micro_available(index)); index++) {
        for (int i = 0; i < COUNT(checks); i++)
            for (int round = 0; round < ROUNDS; round++) {
                begin_case(micro->name, checks[i].entry, round);
                checks[i].run(micro, round);
            }
        printf("%s: %d micro-kernels passed %d cases each\n", micro->name, COUNT(checks), ROUNDS);
        fflush(stdout);
    }
    return 0;
}
