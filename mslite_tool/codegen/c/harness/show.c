#include "show.h"

enum { SHOWN = 10 };

static const int TYPE_IDS[] = {
    [NN_FLOAT32] = 43, [NN_FLOAT64] = 44, [NN_INT8] = 32,  [NN_UINT8] = 37,
    [NN_INT16] = 33,   [NN_INT32] = 34,   [NN_INT64] = 35, [NN_BOOL] = 30,
};

double stored_value(const Tensor *t, size_t i)
{
    if (t->type == NN_FLOAT32)
        return ((const float *)t->data)[i];
    return t->type == NN_FLOAT64 ? ((const double *)t->data)[i] : (double)nn_load_raw(t, i);
}

void show_tensor(const Tensor *t)
{
    printf("name: %s, DataType: %d, Elements: %lu, Shape: [", t->name, TYPE_IDS[t->type], (unsigned long)t->size);
    for (int axis = 0; axis < t->rank; axis++)
        printf("%d ", t->shape[axis]);
    puts("], Data: ");
    for (size_t i = 0; i < t->size && i < SHOWN; i++)
        if (nn_is_float(t))
            printf("%f, ", stored_value(t, i));
        else
            printf("%lld, ", (long long)nn_load_raw(t, i));
    putchar('\n');
}

void dump_tensor(FILE *file, const Tensor *t)
{
    fprintf(file, "%s %d", t->name, t->rank);
    for (int axis = 0; axis < t->rank; axis++)
        fprintf(file, " %d", t->shape[axis]);
    fputc('\n', file);
    for (size_t i = 0; i < t->size; i++)
        if (nn_is_float(t))
            fprintf(file, "%.*g ", t->type == NN_FLOAT32 ? 9 : 17, stored_value(t, i));
        else
            fprintf(file, "%lld ", (long long)nn_load_raw(t, i));
    fputc('\n', file);
}
