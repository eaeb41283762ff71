#include "lstm.h"

#include <string.h>

enum { INPUT, FORGET, CELL, OUTPUT };
enum { GATE_BITS = 3 }; /* integer bits of what enters a gate's activation */

static int64_t product(const Term *term, size_t row, const int8_t *x, int32_t zero_point)
{
    const size_t length = (size_t)term->weights->shape[1];
    const int8_t *weights = (const int8_t *)term->weights->data + row * length;
    int64_t sum = term->bias ? nn_load_raw(term->bias, row) : 0;
    for (size_t k = 0; k < length; k++)
        sum += (x[k] - zero_point) * weights[k];
    return nn_scale(sum, term->factor);
}

/* Layer normalisation, with ten extra bits. Its divisions truncate. */
static void normalize(const Gate *gate, int16_t *values, int64_t count)
{
    const Term *norm = &gate->norm;
    int64_t sum = 0, squares = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += values[i];
        squares += (int32_t)values[i] * values[i];
    }
    const int64_t mean = sum * 1024 / count, variance = (squares * ((1 << 20) / count) - mean * mean) >> 20;
    const Factor inverse = nn_inverse_sqrt(variance < 1 ? gate->least_variance : variance);
    for (size_t i = 0; i < (size_t)count; i++) {
        const int64_t standard = nn_scale(1024 * values[i] - mean, inverse);
        const int64_t weighed = standard * nn_load_raw(norm->weights, i) + nn_load_raw(norm->bias, i);
        values[i] = nn_int16(nn_scale(nn_shift_right(weighed, 10), norm->factor));
    }
}

/* One step of one sequence. */
typedef struct {
    const Lstm *lstm;
    size_t cells;
    const int8_t *x;
    int32_t x_zero, h_zero;
    int8_t *h;
    int16_t *c;
} Step;

static const int16_t *gate_values(const Step *step, int index)
{
    const Gate *gate = &step->lstm->gates[index];
    int16_t *values = (int16_t *)step->lstm->scratch->data + (size_t)index * step->cells;
    for (size_t i = 0; i < step->cells; i++) {
        values[i] = nn_int16(product(&gate->input, i, step->x, step->x_zero));
        values[i] = nn_int16(values[i] + product(&gate->recurrent, i, step->h, step->h_zero));
        if (gate->peephole.weights) {
            const int64_t seen = step->c[i] * nn_load_raw(gate->peephole.weights, i);
            values[i] = nn_int16(values[i] + nn_scale(seen, gate->peephole.factor));
        }
    }
    if (gate->norm.weights)
        normalize(gate, values, (int64_t)step->cells);
    for (size_t i = 0; i < step->cells; i++)
        values[i] = (int16_t)(index == CELL ? nn_tanh16 : nn_sigmoid16)(values[i], GATE_BITS);
    return values;
}

static int64_t clipped(int64_t x, int32_t most) { return most > 0 ? nn_clamp(x, -most, most) : x; }

static void advance(const Step *step, size_t outputs)
{
    const Lstm *lstm = step->lstm;
    const int16_t *forget = gate_values(step, FORGET), *fresh = gate_values(step, CELL);
    const int16_t *admit = lstm->gates[INPUT].input.weights ? gate_values(step, INPUT) : NULL;
    for (size_t i = 0; i < step->cells; i++) {
        const int64_t kept = (int64_t)forget[i] * step->c[i];
        const int64_t added = (int64_t)(admit ? admit[i] : INT16_MAX - forget[i]) * fresh[i];
        const int16_t sum = nn_int16(nn_shift_right(kept, 15) + nn_shift_right(added, 30 + lstm->cell_power));
        step->c[i] = (int16_t)clipped(sum, lstm->cell_clip);
    }
    const int16_t *shown = gate_values(step, OUTPUT);
    int8_t *hidden = lstm->projection.weights ? lstm->scratch->data : step->h; /* the input gate is done with */
    for (size_t i = 0; i < step->cells; i++) {
        const int64_t fine = (int64_t)shown[i] * nn_tanh16(step->c[i], 15 + lstm->cell_power);
        hidden[i] = (int8_t)nn_clamp(nn_scale(fine, lstm->hidden_factor) + lstm->hidden_zero, INT8_MIN, INT8_MAX);
    }
    for (size_t i = 0; lstm->projection.weights && i < outputs; i++) {
        const int64_t raw = product(&lstm->projection, i, hidden, lstm->hidden_zero) + step->h_zero;
        step->h[i] = (int8_t)clipped(nn_clamp(raw, INT8_MIN, INT8_MAX), lstm->projection_clip);
    }
}

void nn_lstm(const Tensor *x, const Tensor *y, const Lstm *lstm)
{
    const size_t times = (size_t)x->shape[0], batch = (size_t)x->shape[1], features = (size_t)x->shape[2];
    const size_t cells = lstm->c->size / batch, outputs = lstm->h->size / batch;
    Step step = {lstm, cells, NULL, x->quant->zero_points[0], lstm->first_h->quant->zero_points[0], NULL, NULL};
    memcpy(lstm->h->data, lstm->first_h->data, lstm->h->size);
    memcpy(lstm->c->data, lstm->first_c->data, lstm->c->size * sizeof(int16_t));
    for (size_t done = 0; done < times; done++)
        for (size_t item = 0; item < batch; item++) {
            const size_t row = (lstm->backward ? times - 1 - done : done) * batch + item;
            step.x = (const int8_t *)x->data + row * features;
            step.h = (int8_t *)lstm->h->data + item * outputs;
            step.c = (int16_t *)lstm->c->data + item * cells;
            advance(&step, outputs);
            memcpy((int8_t *)y->data + row * outputs, step.h, outputs);
        }
}
