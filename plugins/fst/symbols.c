/* Symbol tables: the names of labels. */
#include "symbols.h"

#include <string.h>

typedef struct symbol {
    uint64_t offset; /* in the table's text */
    int64_t length;
    int32_t label;
} symbol;

static const symbol *entry_at(const symbol_table *table, int32_t index) {
    return (const symbol *)table->entries.items + index;
}

static oph_string name_of(const symbol_table *table, const symbol *entry) {
    return (oph_string){(const char *)table->text.items + entry->offset, entry->length};
}

/* FNV-1a. */
static uint32_t hash_name(oph_string name) {
    uint32_t hash = UINT32_C(2166136261);
    for (int64_t i = 0; i < name.length; i++) hash = (hash ^ (uint8_t)name.data[i]) * 16777619U;
    return hash;
}

/* A name's key in `by_name` is the first from its hash on that no other name has taken. Returns
 * the entry or NULL, and in either case that key. */
static const symbol *find_name(const symbol_table *table, oph_string name, uint32_t *out_key) {
    for (*out_key = hash_name(name);; ++*out_key) {
        int32_t index = map_find(&table->by_name, *out_key);
        if (index < 0) return NULL;
        oph_string known = name_of(table, entry_at(table, index));
        if (known.length != name.length) continue;
        if (!name.length || !memcmp(known.data, name.data, name.length)) {
            return entry_at(table, index);
        }
    }
}

oph_code symbols_add(oph_call *call, symbol_table *table, oph_string name, int32_t label) {
    uint32_t key;
    if (find_name(table, name, &key)) return OPH_OK;
    if (table->by_name.count == INT32_MAX) {
        return FAIL(call, OPH_LIMIT_EXCEEDED, "a symbol table may have at most %d symbols",
                    INT32_MAX);
    }
    int32_t index = (int32_t)table->by_name.count;
    symbol entry = {table->text.bytes, name.length, label};
    TRY(list_append(call, &table->text, name.data, name.length));
    TRY(list_append(call, &table->entries, &entry, sizeof entry));
    TRY(map_add(call, &table->by_name, key, index));
    if (map_find(&table->by_label, label) >= 0) return OPH_OK;
    return map_add(call, &table->by_label, label, index);
}

int32_t symbols_label(const symbol_table *table, oph_string name) {
    uint32_t key;
    const symbol *entry = find_name(table, name, &key);
    return entry ? entry->label : -1;
}

oph_string symbols_name(const symbol_table *table, int32_t label) {
    int32_t index = map_find(&table->by_label, label);
    return index < 0 ? (oph_string){"", 0} : name_of(table, entry_at(table, index));
}

uint64_t symbols_bytes(const symbol_table *table) {
    return table->text.capacity + table->entries.capacity +
           (table->by_name.capacity + table->by_label.capacity) * sizeof(map_slot);
}

void symbols_clear(oph_call *call, symbol_table *table) {
    oph_free(call, table->text.items);
    oph_free(call, table->entries.items);
    oph_free(call, table->by_name.slots);
    oph_free(call, table->by_label.slots);
    *table = (symbol_table){0};
}
