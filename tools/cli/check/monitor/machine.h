/* All that the monitor knows of the processor. `context` is a signal handler's third argument. */
#ifndef OPHOST_CHECK_MACHINE_H
#define OPHOST_CHECK_MACHINE_H

#include <stdbool.h>
#include <stdint.h>

/* NULL where they are not known. */
const uint8_t *machine_instruction(const void *context);
const uint8_t *machine_stack(const void *context);

/* Of a fault. True where it is not known. */
bool machine_was_writing(const void *context);

/* Whether it can raise SIGTRAP after one instruction, which only x86-64 does. */
bool machine_can_step(void);
void machine_set_stepping(void *context, bool stepping);

enum write_kind {
    WRITE_STORE,    /* which is also how a relaxed atomic store is made */
    WRITE_UPDATE,   /* reads and writes, and not atomically */
    WRITE_ATOMIC,   /* likewise, but atomically, as a counter is kept */
    WRITE_EXCHANGE, /* atomic, and how a lock or a slot is taken */
};

enum write_kind machine_classify_write(const uint8_t *instruction);

#endif
