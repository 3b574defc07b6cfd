/* Fuzzes the reader of .npy files. */
#include "capped_host.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    oph_host *host = capped_host_create();
    oph_value *value = NULL;
    oph_value *copy = NULL; /* making it reads every element */
    if (succeeded(oph_value_parse(host, data, size, &value)))
        (void)succeeded(oph_value_copy(host, oph_value_tensor(value), NULL, &copy));
    oph_value_release(copy);
    oph_value_release(value);
    capped_host_release(host);
    return 0;
}
