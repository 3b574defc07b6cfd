/* Leaves a file open if that does not start as it should. */
#include "fault.h"

#include <stdio.h>

static oph_code compute(oph_call *call) {
    FILE *file = fopen(oph_string_attribute(call, 0), "r");
    if (!file) return oph_fail(call, OPH_NOT_FOUND, "cannot open the file");
    if (fgetc(file) != 'B') return oph_fail(call, OPH_BAD_FILE, "it must start with B");
    (void)fclose(file);
    return copy(call);
}

FAULTY("Faulty<file: path>(x: float32[]) -> (y: float32[])", .compute = compute,
       .samples = "[{\"files\": {\"file\": \"Box\"}}]")
