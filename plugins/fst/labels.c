/* OpenFstSymbolsToLabels and OpenFstLabelsToSymbols. */
#include <string.h>

#include "ops.h"

oph_code check_table_attribute(oph_call *call) {
    const char *name = oph_string_attribute(call, 0);
    if (strcmp(name, "input") == 0 || strcmp(name, "output") == 0) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "\"table\" is \"%s\"; it must be \"input\" or \"output\"", name);
}

/* The table that the attribute names. */
static const symbol_table *find_table(oph_call *call) {
    const fst *machine = oph_input_resource(call, 0);
    const char *name = oph_string_attribute(call, 0);
    bool is_input = strcmp(name, "input") == 0;
    const symbol_table *table = fst_symbols(machine, is_input);
    if (table) return table;
    oph_fail(call, OPH_NOT_FOUND,
             "the FST has no %s symbol table; give OpenFstLoad a symbol file as \"%s\"", name,
             is_input ? "isymbols" : "osymbols");
    return NULL;
}

oph_code compute_symbols_to_labels(oph_call *call) {
    const symbol_table *table = find_table(call);
    if (!table) return OPH_NOT_FOUND;
    const oph_string *symbols = oph_strings(oph_input(call, 1));
    int32_t *labels = oph_i32(oph_output(call, 0));
    poller poll = {.call = call};
    for (int64_t i = 0, count = oph_count(oph_input(call, 1)); i < count; i++) {
        TRY(poll_after(&poll, LOOKUP_WORK + symbols[i].length));
        labels[i] = symbols_label(table, symbols[i]);
    }
    return OPH_OK;
}

oph_code compute_labels_to_symbols(oph_call *call) {
    const symbol_table *table = find_table(call);
    if (!table) return OPH_NOT_FOUND;
    const int32_t *labels = oph_i32(oph_input(call, 1));
    oph_string *symbols = oph_strings(oph_output(call, 0));
    poller poll = {.call = call};
    for (int64_t i = 0, count = oph_count(oph_input(call, 1)); i < count; i++) {
        TRY(poll_after(&poll, LOOKUP_WORK));
        symbols[i] = symbols_name(table, labels[i]);
    }
    return OPH_OK;
}
