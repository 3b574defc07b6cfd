/* Backtraces. */
#ifndef OPHOST_CHECK_STACK_H
#define OPHOST_CHECK_STACK_H

#include <stddef.h>

#include "objects.h"
#include "verdict.h"

enum { MOST_FRAMES = 10 };

/* It leaves out the frames of the checker, the host, and the C and C++ libraries. */
struct stack {
    int count;
    /* Of the first frame that is not the checker's, nor the C or C++ library's. */
    enum owner requester;
    const char *frames[MOST_FRAMES]; /* each lies within its instruction */
};

void stack_capture(struct stack *out_stack);

/* Tells stack_capture of a frame that is where a signal came, and so is no return address. */
void stack_note_interruption(const void *instruction);

/* Adds it to the notes, under a title that may be NULL. */
void stack_write(const struct stack *stack, const char *title, struct verdict *verdict);

#endif
