#include "conv.h"

/* The input position that a tap reads for an output position. One outside the image reads zero. */
typedef int64_t Source(const Window *window, int axis, int position, int tap);

typedef struct {
    const Tensor *x;
    Image image;
    const Window *window;
    const Product *product;
    Source *source;
} Patches;

static int64_t transposed_tap(const Window *window, int axis, int position, int tap)
{
    const int64_t distance = position - nn_tap(window, axis, 0, tap);
    return distance % window->strides[axis] ? -1 : distance / window->strides[axis];
}

/* Fill the product's row with what one output pixel sees of one group's channels. */
static inline void gather(const Patches *patches, int item, int group, int out_row, int out_column)
{
    const Window *window = patches->window;
    const Product *product = patches->product;
    const Image *image = &patches->image;
    const size_t taps = (size_t)window->kernel[0] * (size_t)window->kernel[1];
    const int first_channel = group * product->weights->shape[1];
    size_t tap = 0;
    for (int i = 0; i < window->kernel[0]; i++) {
        const int64_t row = patches->source(window, 0, out_row, i);
        for (int j = 0; j < window->kernel[1]; j++, tap++) {
            const int64_t column = patches->source(window, 1, out_column, j);
            const bool inside = nn_inside(image, row, column);
            const size_t first = inside ? nn_pixel(image, item, first_channel, row, column) : 0;
            const Stride pixel = {first, image->channel_stride};
            product->arithmetic->take(product->row, (Stride){tap, taps}, inside ? patches->x : NULL, pixel);
        }
    }
}

static inline void convolve(const Tensor *x, const Tensor *y, const Window *window, const Product *product,
                            Source *source)
{
    const Patches patches = {x, nn_image(x, window), window, product, source};
    const Image out = nn_image(y, window);
    const int groups = patches.image.channels / product->weights->shape[1], per_group = out.channels / groups;
    for (int item = 0; item < out.batch; item++)
        for (int row = 0; row < out.height; row++)
            for (int column = 0; column < out.width; column++)
                for (int group = 0; group < groups; group++) {
                    gather(&patches, item, group, row, column);
                    for (int c = group * per_group; c < (group + 1) * per_group; c++) {
                        const size_t at = nn_pixel(&out, item, c, row, column);
                        product->arithmetic->multiply(product, (size_t)c, (size_t)c, y, at);
                    }
                }
}

void nn_conv(const Tensor *x, const Tensor *y, const Window *window, const Product *product)
{
    convolve(x, y, window, product, nn_tap);
}

void nn_conv_transpose(const Tensor *x, const Tensor *y, const Window *window, const Product *product)
{
    convolve(x, y, window, product, transposed_tap);
}
