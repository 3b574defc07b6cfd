/* The three forms of a comparison's report. The caller checks ferror. */
#ifndef OPHOST_CLI_COMPARE_REPORT_H
#define OPHOST_CLI_COMPARE_REPORT_H

#include <stdio.h>

#include "pairs.h"

void write_comparison_table(FILE *stream, const comparison *whole);
void write_comparison_json(FILE *stream, const comparison *whole);
bool write_comparison_page(FILE *stream, const comparison *whole, problem *why);

/* The parts of the table that the others share. */
void write_comparison_summary(FILE *stream, const comparison *whole);
void write_pair_origin(FILE *stream, const value_pair *pair);
void write_pair_finding(FILE *stream, const value_pair *pair);
void write_pair_worst(FILE *stream, const value_pair *pair);
void write_worst_index(FILE *stream, const value_pair *pair);
void write_transpose_axes(FILE *stream, const value_pair *pair);

#endif
