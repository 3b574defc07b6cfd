/* Symbol tables: the names of labels. */
#ifndef FST_SYMBOLS_H
#define FST_SYMBOLS_H

#include <stdbool.h>

#include "arrays.h"
#include "map.h"

#define EPSILON_NAME ((oph_string){"<eps>", 5})

/* All zeros is a table that the FST does not have. */
typedef struct symbol_table {
    bool is_present;
    bool has_own_labels; /* a reader numbered them, so they mean nothing to another FST */
    list text;
    list entries;
    map by_name;
    map by_label; /* leaves out an entry whose label is its index, as most are */
} symbol_table;

/* A name that is already there keeps its label, and a label keeps its first name. */
oph_code symbols_add(oph_call *call, symbol_table *table, oph_string name, int32_t label);

int32_t symbols_count(const symbol_table *table);

/* The label of `name`, or -1. */
int32_t symbols_label(const symbol_table *table, oph_string name);

/* The name of `label`, borrowed from the table, or the empty string. */
oph_string symbols_name(const symbol_table *table, int32_t label);

/* Of the names, their labels and their order. It is the same in every process. */
uint64_t symbols_hash(const symbol_table *table);

uint64_t symbols_bytes(const symbol_table *table);
void symbols_clear(oph_call *call, symbol_table *table);

#endif
