/* A stack for each thread, on which a handler can report that its own has overflowed. */
#ifndef OPHOST_SERVE_SIGNAL_STACK_H
#define OPHOST_SERVE_SIGNAL_STACK_H

/* Call it once, before other threads start. It gives the calling thread its stack. */
void signal_stacks_start(void);

/* Gives the calling thread one, until it ends. It is cheap to call again. */
void signal_stack_install(void);

#endif
