/* The checks. Each runs in a child and gives one verdict. */
#ifndef OPHOST_CHECK_CHECKS_H
#define OPHOST_CHECK_CHECKS_H

#include "trial.h"

/* ---- Of a plugin ---- */

void check_load(const struct subject *subject);
void check_unload(const struct subject *subject);

/* ---- Of an op. All need the examples that the first finds. ---- */

void check_runs(const struct subject *subject);
void check_lifetimes(const struct subject *subject);
void check_outputs(const struct subject *subject);
void check_expected(const struct subject *subject);
void check_inference(const struct subject *subject);
void check_repeats(const struct subject *subject);
void check_sizes(const struct subject *subject);
void check_allocations(const struct subject *subject);
void check_values(const struct subject *subject);
void check_files(const struct subject *subject);
void check_definition(const struct subject *subject);
void check_in_place(const struct subject *subject);
void check_gradient(const struct subject *subject);
void check_devices(const struct subject *subject);
void check_unload_after_use(const struct subject *subject); /* the subject is gone afterwards */

/* ---- Of an op's family ---- */

void check_histories(const struct subject *subject);
void check_states(const struct subject *subject);
void check_threads(const struct subject *subject);

static inline const struct examples *own_examples(const struct subject *subject) {
    return find_examples(subject, subject->op);
}

#endif
