/* Finds what a piece of work leaves behind. */
#ifndef OPHOST_CHECK_AUDIT_H
#define OPHOST_CHECK_AUDIT_H

#include "subject.h"

/* Does `work`, which must release every session and handle that it makes, and fails the check if
 * it leaks. What it leaves may be a cache, so it may be done many times more, to see if that goes
 * on growing. The first look is after `first_round` times. */
void audit(const struct subject *subject, void (*work)(void *context), void *context,
           int first_round);

/* Clears the containers, and fails the check if a resource is left. */
void require_no_resources(const struct subject *subject);

/* Lists the live resources, which calls each one's `describe` and `bytes`. */
oph_ledger *read_ledger(const struct subject *subject);

#endif
