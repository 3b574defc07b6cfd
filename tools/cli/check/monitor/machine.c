/* Reads registers and instructions. */
#include "machine.h"

#include <string.h>
#include <ucontext.h>

#ifdef __x86_64__

enum { TRAP_FLAG = 0x100, WRITE_FAULT = 2, LOCK_PREFIX = 0xf0, SECOND_TABLE = 0x0f };

static const uint8_t *read_pointer(const void *context, int number) {
    const uint8_t *pointer = NULL;
    memcpy(&pointer, &((const ucontext_t *)context)->uc_mcontext.gregs[number], sizeof pointer);
    return pointer;
}

const uint8_t *machine_instruction(const void *context) {
    return read_pointer(context, REG_RIP);
}

const uint8_t *machine_stack(const void *context) {
    return read_pointer(context, REG_RSP);
}

bool machine_was_writing(const void *context) {
    return ((const ucontext_t *)context)->uc_mcontext.gregs[REG_ERR] & WRITE_FAULT;
}

bool machine_can_step(void) {
    return true;
}

void machine_set_stepping(void *context, bool stepping) {
    greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
    *flags = stepping ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
}

#define IS_AMONG(byte, bytes) (memchr(bytes, byte, sizeof(bytes) - 1) != NULL)

/* The instruction is known to write memory, so its opcode is enough. */
enum write_kind machine_classify_write(const uint8_t *instruction) {
    bool is_locked = false;
    for (; IS_AMONG(*instruction, "\xf0\xf2\xf3\x66\x67\x2e\x3e\x26\x36\x64\x65"); instruction++)
        is_locked |= *instruction == LOCK_PREFIX;
    if ((*instruction & 0xf0) == 0x40) instruction++; /* REX */
    const uint8_t opcode = *instruction;
    if (IS_AMONG(opcode, "\x86\x87")) return WRITE_EXCHANGE; /* xchg */
    if (is_locked && opcode == SECOND_TABLE && !IS_AMONG(instruction[1], "\xc0\xc1"))
        return WRITE_EXCHANGE; /* all but xadd: cmpxchg, bts */
    if (is_locked) return WRITE_ATOMIC;
    const bool is_update = (opcode <= 0x31 && opcode != SECOND_TABLE) ||   /* add to xor */
                           IS_AMONG(opcode, "\x80\x81\x83") ||             /* with a constant */
                           IS_AMONG(opcode, "\xc0\xc1\xd0\xd1\xd2\xd3") || /* shifts */
                           IS_AMONG(opcode, "\xf6\xf7\xfe\xff");           /* not, neg, inc, dec */
    return is_update ? WRITE_UPDATE : WRITE_STORE;
}

#else

const uint8_t *machine_instruction(const void *context) {
    (void)context;
    return NULL;
}

const uint8_t *machine_stack(const void *context) {
    (void)context;
    return NULL;
}

bool machine_was_writing(const void *context) {
    (void)context;
    return true;
}

bool machine_can_step(void) {
    return false;
}

void machine_set_stepping(void *context, bool stepping) {
    (void)context, (void)stepping;
}

enum write_kind machine_classify_write(const uint8_t *instruction) {
    (void)instruction;
    return WRITE_STORE;
}

#endif
