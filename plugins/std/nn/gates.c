/* Activations, and the gates of the recurrent ops. */
#include "gates.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "simd/reals.h"

/* ---- Activations ---- */

#define NAME(constant, name, alpha, beta) name,
#define DEFAULTS(constant, name, alpha, beta) {constant, alpha, beta},
static const char *const activation_names[] = {NN_ACTIVATIONS(NAME) NULL};
static const nn_activation default_activations[] = {NN_ACTIVATIONS(DEFAULTS)};

static void take_parameter(const oph_attribute *list, int64_t *used, float *parameter) {
    if (!isnan(*parameter) && list && *used < list->count) *parameter = list->floats[(*used)++];
}

oph_code nn_activations_read(oph_call *call, const oph_attribute *names,
                             const oph_attribute *alphas, const oph_attribute *betas, int64_t count,
                             nn_activation *out_activations) {
    int64_t alphas_used = 0, betas_used = 0;
    for (int64_t i = 0; i < count; i++) {
        const char *name = names->strings[i].data;
        int32_t kind = 0;
        while (activation_names[kind] && strcasecmp(name, activation_names[kind]) != 0) kind++;
        if (!activation_names[kind])
            return std_choose(call, "activations", name, activation_names, &kind);
        out_activations[i] = default_activations[kind];
        take_parameter(alphas, &alphas_used, &out_activations[i].alpha);
        take_parameter(betas, &betas_used, &out_activations[i].beta);
    }
    return OPH_OK;
}

/* Unlike fmin and fmax, it keeps a NaN. */
static double clamp(double x, double least, double most) {
    return x < least ? least : x > most ? most : x;
}

static double activate_one(nn_activation activation, double x) {
    const double alpha = activation.alpha, beta = activation.beta;
    switch (activation.kind) {
    case NN_SIGMOID: return 1 / (1 + exp(-x));
    case NN_TANH: return tanh(x);
    case NN_RELU: return x < 0 ? 0 : x;
    case NN_AFFINE: return alpha * x + beta;
    case NN_LEAKY_RELU: return x < 0 ? alpha * x : x;
    case NN_THRESHOLDED_RELU: return x <= alpha ? 0 : x;
    case NN_SCALED_TANH: return alpha * tanh(beta * x);
    case NN_HARD_SIGMOID: return clamp(alpha * x + beta, 0, 1);
    case NN_ELU: return x < 0 ? alpha * expm1(x) : x;
    case NN_SOFTSIGN: return x / (1 + fabs(x));
    case NN_SOFTPLUS: return fmax(x, 0) + log1p(exp(-fabs(x)));
    }
    return NAN;
}

void nn_activate(nn_activation activation, oph_dtype dtype, const void *x, void *y, int64_t count) {
    if (dtype == OPH_FLOAT32 && activation.kind == NN_SIGMOID) {
        vector_sigmoid(x, y, count);
    } else if (dtype == OPH_FLOAT32 && activation.kind == NN_TANH) {
        vector_tanh(x, y, count);
    } else {
        for (int64_t i = 0; i < count; i++)
            real_set(dtype, y, i, activate_one(activation, real_get(dtype, x, i)));
    }
}

/* ---- Steps ---- */

enum { F, G, H };

static void *row_of(const nn_cell *cell, const void *rows, int64_t index) {
    return nn_at(cell->dtype, rows, index * cell->hidden);
}

static void activate_gate(const nn_cell *cell, int function, void *gate) {
    const oph_dtype dtype = cell->dtype;
    for (int64_t i = 0; cell->clip < INFINITY && i < cell->hidden; i++)
        real_set(dtype, gate, i, clamp(real_get(dtype, gate, i), -cell->clip, cell->clip));
    nn_activate(cell->activations[function], dtype, gate, gate, cell->hidden);
}

void nn_rnn_step(const nn_cell *cell, void *gates, void *h) {
    activate_gate(cell, F, gates);
    memcpy(h, gates, (size_t)(cell->hidden * oph_dtype_size(cell->dtype)));
}

/* Peepholes are in the order of the gates. */
static void *open_lstm_gate(const nn_cell *cell, void *gates, int64_t index, const void *c) {
    void *gate = row_of(cell, gates, index);
    if (cell->peepholes)
        reals_add_product(cell->dtype, row_of(cell, cell->peepholes, index), c, gate, cell->hidden);
    activate_gate(cell, F, gate);
    return gate;
}

void nn_lstm_step(const nn_cell *cell, void *gates, void *h, void *c) {
    const oph_dtype dtype = cell->dtype;
    const void *input = open_lstm_gate(cell, gates, NN_INPUT_GATE, c);
    void *forget = row_of(cell, gates, NN_FORGET_GATE),
         *candidate = row_of(cell, gates, NN_CELL_GATE);
    if (cell->input_forget)
        reals_standardize(simd_level_in_use(), dtype, input, forget, cell->hidden, 0, -1, 1);
    else
        open_lstm_gate(cell, gates, NN_FORGET_GATE, c);
    activate_gate(cell, G, candidate);
    reals_multiply(dtype, forget, c, c, cell->hidden);
    reals_add_product(dtype, input, candidate, c, cell->hidden);

    const void *output = open_lstm_gate(cell, gates, NN_OUTPUT_GATE, c);
    nn_activate(cell->activations[H], dtype, c, h, cell->hidden);
    reals_multiply(dtype, output, h, h, cell->hidden);
}

void nn_gru_open_gates(const nn_cell *cell, void *gates) {
    activate_gate(cell, F, row_of(cell, gates, NN_UPDATE_GATE));
    activate_gate(cell, F, row_of(cell, gates, NN_RESET_GATE));
}

void nn_gru_step(const nn_cell *cell, void *gates, void *h) {
    const oph_dtype dtype = cell->dtype;
    const void *update = row_of(cell, gates, NN_UPDATE_GATE);
    void *candidate = row_of(cell, gates, NN_HIDDEN_GATE);
    activate_gate(cell, G, candidate);
    for (int64_t i = 0, hidden = cell->hidden; i < hidden; i++) {
        const double kept = real_get(dtype, update, i);
        real_set(dtype, h, i,
                 (1 - kept) * real_get(dtype, candidate, i) + kept * real_get(dtype, h, i));
    }
}
