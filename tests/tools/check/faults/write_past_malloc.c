/* Leaves no room for the zero that ends its copy of a string. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    const oph_string text = *oph_strings(oph_input(call, 0));
    char *copied = malloc((size_t)text.length);
    if (!copied) return OPH_OUT_OF_MEMORY;
    memcpy(copied, text.data, (size_t)text.length);
    copied[text.length] = '\0';
    *oph_i64(oph_output(call, 0)) = atoi(copied);
    free(copied);
    return OPH_OK;
}

FAULTY("Faulty(text: string[]) -> (y: int64[])", .compute = compute)
