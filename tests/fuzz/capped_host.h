/* A host for one fuzz input, which finds no plugins and has little memory. */
#ifndef OPHOST_FUZZ_CAPPED_HOST_H
#define OPHOST_FUZZ_CAPPED_HOST_H

#include <ophost/host.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

oph_host *capped_host_create(void);

/* Aborts if any of the host's memory is still held. */
void capped_host_release(oph_host *host);

/* Releases the error, and says whether there was none. Aborts on one that has no message. */
int succeeded(oph_error *error);

/* Prints a finding, and aborts. */
_Noreturn void report(const char *finding, const char *detail);

#endif
