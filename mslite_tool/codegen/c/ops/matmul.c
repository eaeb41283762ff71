#include "matmul.h"

#include "walk.h"

void nn_matmul(const Tensor *x, const Tensor *y, const Product *product)
{
    const Axis weights = nn_axis(product->weights, product->weights->rank - 2);
    const size_t rows = x->size / weights.inner, rows_per_matrix = rows / weights.outer;
    Walk bias = nn_broadcast(product->bias ? product->bias : y, y);
    for (size_t row = 0; row < rows; row++) {
        const size_t first = row / rows_per_matrix * weights.extent;
        product->arithmetic->take(product->row, (Stride){0, 1}, x, (Stride){row * weights.inner, 1});
        for (size_t column = 0; column < weights.extent; column++)
            product->arithmetic->multiply(product, first + column, nn_next(&bias), y, row * weights.extent + column);
    }
}
