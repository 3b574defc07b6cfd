/* The element-wise part of RNN, GRU and LSTM, in one direction. An item is one unit of one
 * sequence. Gates are in ONNX's order: input, output, forget and cell; or update, reset, hidden. */
#ifndef CUDA_JOBS_CELL_H
#define CUDA_JOBS_CELL_H

#include "../../shared/gradient_ops.h"
#include "function.h"

typedef enum cell_phase {
    CELL_START, /* sets the states */
    CELL_RNN,
    CELL_GRU_RESET, /* before CELL_GRU, where the reset gate acts before the product with R */
    CELL_GRU,
    CELL_LSTM
} cell_phase;

typedef struct cell_layout {
    int64_t steps, hidden;
    int64_t gates; /* the length of a row of them */
    /* The distance from one sequence or step to the next: in rows of X, and in elements of Y and of
     * a state. */
    int64_t x_sequence, x_step, y_sequence, y_step, state_sequence;
} cell_layout;

JOB_INLINE int64_t row_in_x(const cell_layout *layout, int64_t sequence, int64_t step) {
    return sequence * layout->x_sequence + step * layout->x_step;
}
JOB_INLINE int64_t place_in_y(const cell_layout *layout, int64_t sequence, int64_t step) {
    return sequence * layout->y_sequence + step * layout->y_step;
}

/* Inputs and outputs of the op may be NULL, and point at this direction's part. */
typedef struct cell_job {
    struct {
        const float *from_x; /* X times W: a row of gates for each row of X */
        const float *from_h; /* the state times R: [batch, gates] */
        float *h, *c;        /* [batch, hidden]; GRU keeps its reset state in `c` */
        const float *biases, *peepholes, *initial_h, *initial_c;
        const int32_t *lengths;
        float *y, *final_h, *final_c, *kept_gates;
    } arrays;
    cell_phase phase;
    cell_layout layout;
    int64_t step;
    function activations[3];
    float clip;
    bool input_forget, linear_before_reset;
} cell_job;

typedef struct cell_unit {
    const cell_job *job;
    int64_t item, sequence, index;
} cell_unit;

/* What the input, and what the state, add to a gate, each with its bias. */
JOB_INLINE float input_term(cell_unit unit, int64_t gate) {
    const cell_job *job = unit.job;
    const int64_t column = gate * job->layout.hidden + unit.index;
    const int64_t row = row_in_x(&job->layout, unit.sequence, job->step);
    return job->arrays.from_x[row * job->layout.gates + column] +
           (job->arrays.biases ? job->arrays.biases[column] : 0);
}
JOB_INLINE float state_term(cell_unit unit, int64_t gate) {
    const cell_job *job = unit.job;
    const int64_t column = gate * job->layout.hidden + unit.index;
    return job->arrays.from_h[unit.sequence * job->layout.gates + column] +
           (job->arrays.biases ? job->arrays.biases[job->layout.gates + column] : 0);
}

JOB_INLINE float activate(const cell_job *job, int activation, float sum) {
    return apply(job->activations[activation], clamp(sum, -job->clip, job->clip), 0);
}

/* `c` counts only with peepholes. */
JOB_INLINE float open_gate(cell_unit unit, int64_t gate, float c) {
    const cell_job *job = unit.job;
    float sum = input_term(unit, gate) + state_term(unit, gate);
    if (job->arrays.peepholes)
        sum += job->arrays.peepholes[gate * job->layout.hidden + unit.index] * c;
    return activate(job, 0, sum);
}

JOB_INLINE float step_gru(cell_unit unit) {
    const float kept = open_gate(unit, 0, 0);
    const float reset = unit.job->linear_before_reset ? open_gate(unit, 1, 0) : 1;
    const float fresh = activate(unit.job, 1, input_term(unit, 2) + reset * state_term(unit, 2));
    return (1 - kept) * fresh + kept * unit.job->arrays.h[unit.item];
}

JOB_INLINE float step_lstm(cell_unit unit, float kept[LSTM_KEPT_ROWS]) {
    const cell_job *job = unit.job;
    float c = job->arrays.c[unit.item];
    const float input = open_gate(unit, 0, c);
    const float forget = job->input_forget ? 1 - input : open_gate(unit, 2, c);
    const float fresh = activate(job, 1, input_term(unit, 3) + state_term(unit, 3));
    c = forget * c + input * fresh;
    job->arrays.c[unit.item] = c;
    const float output = open_gate(unit, 1, c);
    kept[0] = input, kept[1] = output, kept[2] = forget, kept[3] = fresh, kept[4] = c;
    return output * apply(job->activations[2], c, 0);
}

/* A sequence sits out the steps beyond its length. One with no steps ends in zeros. */
JOB_INLINE void cell_item(const cell_job *job, int64_t item) {
    const cell_unit unit = {job, item, item / job->layout.hidden, item % job->layout.hidden};
    const int64_t length =
        job->arrays.lengths ? job->arrays.lengths[unit.sequence] : job->layout.steps;
    const int64_t state = unit.sequence * job->layout.state_sequence + unit.index;
    float *h = job->arrays.h + item, *c = job->arrays.c + item;
    if (job->phase == CELL_GRU_RESET) {
        *c = open_gate(unit, 1, 0) * *h;
        return;
    }
    if (job->phase == CELL_START) {
        *h = job->arrays.initial_h && length ? job->arrays.initial_h[state] : 0;
        *c = job->arrays.initial_c && length ? job->arrays.initial_c[state] : 0;
    } else {
        const bool active = job->step < length;
        float kept[LSTM_KEPT_ROWS] = {0};
        if (active && job->phase == CELL_RNN) *h = open_gate(unit, 0, 0);
        if (active && job->phase == CELL_GRU) *h = step_gru(unit);
        if (active && job->phase == CELL_LSTM) *h = step_lstm(unit, kept);
        const int64_t row = place_in_y(&job->layout, unit.sequence, job->step);
        if (job->arrays.y) job->arrays.y[row + unit.index] = active ? *h : 0;
        for (int64_t i = 0; job->arrays.kept_gates && i < LSTM_KEPT_ROWS; i++)
            job->arrays.kept_gates[LSTM_KEPT_ROWS * row + i * job->layout.hidden + unit.index] =
                kept[i];
    }
    if (job->arrays.final_h) job->arrays.final_h[state] = *h;
    if (job->arrays.final_c) job->arrays.final_c[state] = *c;
}

#endif
