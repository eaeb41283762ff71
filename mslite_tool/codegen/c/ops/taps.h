/* The elements of x that one element of a pooling reads. */
#ifndef NN_TAPS_H
#define NN_TAPS_H

#include "window.h"

typedef struct {
    const Window *window;
    Image image;
    int item, channel, row, column, next;
    int inside, padded; /* so far: the taps in the image, and those in it or its padding */
} Taps;

static inline Taps nn_taps(const Tensor *x, const Tensor *y, const Window *window, size_t n)
{
    const Image out = nn_image(y, window);
    const int item = (int)(n / out.batch_stride), channel = (int)(n / out.channel_stride % (size_t)out.channels);
    const int pixel = (int)(n / out.pixel_stride % (size_t)(out.height * out.width));
    return (Taps){window, nn_image(x, window), item, channel, pixel / out.width, pixel % out.width, 0, 0, 0};
}

/* False once there are no more. */
static inline bool nn_next_tap(Taps *taps, size_t *index)
{
    const Window *window = taps->window;
    while (taps->next < window->kernel[0] * window->kernel[1]) {
        const int64_t row = nn_tap(window, 0, taps->row, taps->next / window->kernel[1]);
        const int64_t column = nn_tap(window, 1, taps->column, taps->next++ % window->kernel[1]);
        taps->padded += row - window->pads_after[0] < taps->image.height &&
                        column - window->pads_after[1] < taps->image.width;
        if (nn_inside(&taps->image, row, column)) {
            taps->inside++;
            *index = nn_pixel(&taps->image, taps->item, taps->channel, row, column);
            return true;
        }
    }
    return false;
}

#endif
