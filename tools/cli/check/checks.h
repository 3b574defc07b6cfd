/* The checks. Each runs in a child and gives one verdict. */
#ifndef OPHOST_CHECK_CHECKS_H
#define OPHOST_CHECK_CHECKS_H

#include "trial.h"

/* ---- Of a plugin, with no subject open yet ---- */

void check_load(const struct settings *settings);
void check_unload(const struct settings *settings);

/* ---- Of an op ---- */

/* Finds the examples that the op accepts, which every other check needs. It gives a verdict only
 * if there are none, or if it meets a fault. */
void find_examples(struct subject *subject);

void check_runs(const struct subject *subject);
void check_outputs(const struct subject *subject);
void check_inference(const struct subject *subject);
void check_sizes(const struct subject *subject);
void check_repeats(const struct subject *subject);
void check_devices(const struct subject *subject);
void check_gradient(const struct subject *subject);
void check_lifetimes(const struct subject *subject);
void check_allocations(const struct subject *subject);

/* ---- Shared by them ---- */

/* Runs the example on both fills, and fails the check if an element is not written. Returns the
 * error of the first run, if it has one. */
oph_error *check_written(const struct subject *subject, oph_host *host,
                         const struct example *example);

/* The first accepted example that was made up, or NULL. */
const struct example *first_made_up(const struct subject *subject);

/* Costly checks take only the samples, up to a few, and the first example that was made up. */
const struct example *next_main_example(const struct subject *subject,
                                        const struct example *previous);

void close_host(oph_host *host);

#endif
