/* Where, which picks each element from one of two inputs. */
#include "binary_loops.h"
#include "ops.h"
#include "walk.h"

typedef struct where_job {
    const oph_tensor *const *inputs;
    const oph_tensor *result;
} where_job;

/* A chunk of a row of four-byte elements, spread out if it is broadcast. */
static const uint32_t *dense_words(std_operand row, int64_t first, int64_t count, uint32_t *room) {
    if (row.step) return (const uint32_t *)row.data + first;
    std_fill(room, row.data, count, sizeof *room);
    return room;
}

/* Masks of attention are large and irregular, so this has no branch, and vectorises. */
static void choose_words(const uint8_t *condition, std_operand x, std_operand y, uint32_t *result,
                         int64_t count) {
    uint32_t x_room[STD_CHUNK], y_room[STD_CHUNK];
    for (int64_t done = 0; done < count; done += STD_CHUNK) {
        const int64_t part = std_min(STD_CHUNK, count - done);
        const uint32_t *a = dense_words(x, done, part, x_room);
        const uint32_t *b = dense_words(y, done, part, y_room);
        for (int64_t i = 0; i < part; i++) {
            const uint32_t mask = 0 - (uint32_t)(condition[done + i] != 0);
            result[done + i] = (a[i] & mask) | (b[i] & ~mask);
        }
    }
}

static void where_row(const void *context, const std_offsets *first, const std_offsets *step,
                      int64_t count) {
    const where_job *job = context;
    const int64_t size = oph_dtype_size(job->result->dtype);
    void *result = std_at(job->result->data, first->of[0], size);
    const uint8_t *condition = oph_u8(job->inputs[0]) + first->of[1];
    const std_operand x = {std_at(job->inputs[1]->data, first->of[2], size), step->of[2]};
    const std_operand y = {std_at(job->inputs[2]->data, first->of[3], size), step->of[3]};
    if (step->of[1] == 0) {
        const std_operand chosen = *condition ? x : y;
        std_pack(result, chosen.data, chosen.step, count, size);
    } else if (size == sizeof(uint32_t)) {
        choose_words(condition, x, y, result, count);
    } else {
        for (int64_t i = 0; i < count; i++) {
            const std_operand chosen = condition[i] ? x : y;
            std_move(std_at(result, i, size), std_at(chosen.data, i * chosen.step, size), size);
        }
    }
}

oph_code std_where(oph_call *call) {
    where_job job = {call->inputs, oph_output(call, 0)};
    if (oph_count(job.result) == 0) return OPH_OK;
    std_walk walk;
    std_walk_broadcast(&walk, job.result, job.inputs, 3);
    return std_walk_run(call, &walk, 2 * oph_dtype_size(job.result->dtype), where_row, &job);
}
