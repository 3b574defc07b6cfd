/* Memory for a child's examples, which needs no releasing one by one. [first thread] */
#ifndef OPHOST_CHECK_KEEP_H
#define OPHOST_CHECK_KEEP_H

#include <ophost/host.h>

/* Zeroed memory. It lasts as long as the process, unless keep_rewind takes it back. */
void *keep(size_t bytes);
OPH_PRINTF(1, 2) char *keep_text(const char *format, ...);

/* The second frees all that was kept since the first. */
const void *keep_mark(void);
void keep_rewind(const void *mark);

#endif
