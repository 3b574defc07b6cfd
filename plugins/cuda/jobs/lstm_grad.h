/* The element-wise part of one step back through an LSTM, in one direction. An item is one unit of
 * one sequence. A step beyond a sequence's length reads nothing of it, and writes rows of zeros. */
#ifndef CUDA_JOBS_LSTM_GRAD_H
#define CUDA_JOBS_LSTM_GRAD_H

#include "cell.h"

typedef enum lstm_grad_phase {
    LSTM_GRAD_START, /* takes the gradients of the final states */
    LSTM_GRAD_STEP,
    LSTM_GRAD_END /* gives those of the initial states */
} lstm_grad_phase;

/* Inputs and outputs of the op may be NULL, and point at this direction's part. */
typedef struct lstm_grad_job {
    struct {
        const float *x, *peepholes, *initial_h, *initial_c, *y, *kept_gates;
        const float *y_grad, *final_h_grad, *final_c_grad;
        const int32_t *lengths;
        float *initial_h_grad, *initial_c_grad;
        /* [batch, hidden]. A step uses `h_grad` up, and a product with R then adds to it. */
        float *h_grad, *c_grad;
        float *peephole_terms; /* NULL, or [batch, 3, hidden] */
        /* A row for each row of X. `unpadded_x` is NULL where X can serve as it is. */
        float *gates_grad, *h_before, *unpadded_x;
    } arrays;
    lstm_grad_phase phase;
    cell_layout layout;
    int64_t step, features;
    bool backwards;
} lstm_grad_job;

typedef struct lstm_grad_unit {
    const lstm_grad_job *job;
    int64_t item, sequence, index, length;
    int64_t state; /* its place in a state of the op */
} lstm_grad_unit;

JOB_INLINE float element_or_zero(const float *array, int64_t index) {
    return array ? array[index] : 0;
}

JOB_INLINE float kept_at(lstm_grad_unit unit, int64_t step, int64_t row) {
    const cell_layout *layout = &unit.job->layout;
    const int64_t first = LSTM_KEPT_ROWS * place_in_y(layout, unit.sequence, step);
    return unit.job->arrays.kept_gates[first + row * layout->hidden + unit.index];
}

/* Sets the gradients of the four gates' sums, and returns the state that the step began with. */
JOB_INLINE float reverse_lstm_step(lstm_grad_unit unit, float sums[4]) {
    const lstm_grad_job *job = unit.job;
    const int64_t hidden = job->layout.hidden, before = job->step + (job->backwards ? 1 : -1);
    const bool is_first = before < 0 || before >= unit.length;
    const float input = kept_at(unit, job->step, 0), output = kept_at(unit, job->step, 1);
    const float forget = kept_at(unit, job->step, 2), fresh = kept_at(unit, job->step, 3);
    const float c = kept_at(unit, job->step, 4), tanh_c = tanhf(c);
    const float c_before =
        is_first ? element_or_zero(job->arrays.initial_c, unit.state) : kept_at(unit, before, 4);
    float peepholes[3];
    for (int gate = 0; gate < 3; gate++)
        peepholes[gate] = element_or_zero(job->arrays.peepholes, gate * hidden + unit.index);

    const int64_t place = place_in_y(&job->layout, unit.sequence, job->step) + unit.index;
    const float h_grad = job->arrays.h_grad[unit.item] + element_or_zero(job->arrays.y_grad, place);
    sums[1] = h_grad * tanh_c * output * (1 - output);
    const float c_grad = job->arrays.c_grad[unit.item] + h_grad * output * (1 - tanh_c * tanh_c) +
                         sums[1] * peepholes[1];
    sums[0] = c_grad * fresh * input * (1 - input);
    sums[2] = c_grad * c_before * forget * (1 - forget);
    sums[3] = c_grad * input * (1 - fresh * fresh);
    job->arrays.h_grad[unit.item] = 0;
    job->arrays.c_grad[unit.item] =
        c_grad * forget + sums[0] * peepholes[0] + sums[2] * peepholes[2];
    for (int gate = 0; job->arrays.peephole_terms && gate < 3; gate++) {
        job->arrays.peephole_terms[(3 * unit.sequence + gate) * hidden + unit.index] +=
            sums[gate] * (gate == 1 ? c : c_before);
    }
    return is_first ? element_or_zero(job->arrays.initial_h, unit.state)
                    : job->arrays.y[place_in_y(&job->layout, unit.sequence, before) + unit.index];
}

JOB_INLINE void write_step_rows(lstm_grad_unit unit) {
    const lstm_grad_job *job = unit.job;
    const int64_t hidden = job->layout.hidden;
    const int64_t row = row_in_x(&job->layout, unit.sequence, job->step);
    const bool active = job->step < unit.length;
    float sums[4] = {0};
    job->arrays.h_before[row * hidden + unit.index] = active ? reverse_lstm_step(unit, sums) : 0;
    for (int gate = 0; gate < 4; gate++)
        job->arrays.gates_grad[(4 * row + gate) * hidden + unit.index] = sums[gate];
    for (int64_t i = unit.index; job->arrays.unpadded_x && i < job->features; i += hidden) {
        const int64_t place = row * job->features + i;
        job->arrays.unpadded_x[place] = active ? job->arrays.x[place] : 0;
    }
}

/* A sequence with no steps ends in zeros, so nothing flows back to its initial state. */
JOB_INLINE void lstm_grad_item(const lstm_grad_job *job, int64_t item) {
    const int64_t sequence = item / job->layout.hidden, index = item % job->layout.hidden;
    const int64_t length = job->arrays.lengths ? job->arrays.lengths[sequence] : job->layout.steps;
    const int64_t state = sequence * job->layout.state_sequence + index;
    const lstm_grad_unit unit = {job, item, sequence, index, length, state};
    if (job->phase == LSTM_GRAD_START) {
        job->arrays.h_grad[item] = length ? element_or_zero(job->arrays.final_h_grad, state) : 0;
        job->arrays.c_grad[item] = length ? element_or_zero(job->arrays.final_c_grad, state) : 0;
    } else if (job->phase == LSTM_GRAD_STEP) {
        write_step_rows(unit);
    } else {
        if (job->arrays.initial_h_grad)
            job->arrays.initial_h_grad[state] = job->arrays.h_grad[item];
        if (job->arrays.initial_c_grad)
            job->arrays.initial_c_grad[state] = job->arrays.c_grad[item];
    }
}

#endif
