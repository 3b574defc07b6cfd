/* An op's twins: the same op in other domains and with no kernel, so that the host runs its
 * definition, or one of its spellings. */
#ifndef OPHOST_CHECK_MONITOR_TWINS_H
#define OPHOST_CHECK_MONITOR_TWINS_H

#include <stdbool.h>

#include <ophost/host.h>

struct twin {
    const char *domain;
    const char *title; /* "its definition" or "spellings[2]" */
    bool is_spelling;
};

/* Makes the twins of an op that has a kernel, and returns how many. `out_ops` may be NULL, to count
 * them alone. */
int twins_make(const oph_op *op, const oph_op_info *info, const oph_op **out_ops);

int twins_count(const oph_op_info *op);
struct twin twins_get(const oph_op_info *op, int index);

#endif
