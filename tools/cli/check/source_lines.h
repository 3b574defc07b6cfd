/* Turns the addresses in a verdict's notes into functions, files and lines. */
#ifndef OPHOST_CHECK_SOURCE_LINES_H
#define OPHOST_CHECK_SOURCE_LINES_H

#include "verdict.h"

/* It runs addr2line. Without that, or without debugging information, a frame keeps its object and
 * address. */
void find_source_lines(struct verdict *verdict);

#endif
