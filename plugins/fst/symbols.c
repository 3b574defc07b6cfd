/* Symbol tables: the names of labels. */
#include "symbols.h"

#include <string.h>

typedef struct symbol {
    uint32_t offset; /* in the table's text */
    uint32_t length;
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

static const symbol *find_label(const symbol_table *table, int32_t label) {
    int32_t index = map_find(&table->by_label, label);
    if (index >= 0) return entry_at(table, index);
    bool is_own_index = label >= 0 && label < symbols_count(table);
    return is_own_index && entry_at(table, label)->label == label ? entry_at(table, label) : NULL;
}

oph_code symbols_add(oph_call *call, symbol_table *table, oph_string name, int32_t label) {
    uint32_t key;
    if (find_name(table, name, &key)) return OPH_OK;
    int32_t index = symbols_count(table);
    if (index == INT32_MAX || table->text.bytes + name.length > UINT32_MAX) {
        return FAIL(call, OPH_LIMIT_EXCEEDED,
                    "a symbol table may have at most %d symbols, and 4 GiB of them", INT32_MAX);
    }
    bool needs_map = label != index && !find_label(table, label);
    symbol entry = {(uint32_t)table->text.bytes, (uint32_t)name.length, label};
    TRY(list_append(call, &table->text, name.data, name.length));
    TRY(list_append(call, &table->entries, &entry, sizeof entry));
    TRY(map_add(call, &table->by_name, key, index));
    table->is_present = true;
    return needs_map ? map_add(call, &table->by_label, label, index) : OPH_OK;
}

int32_t symbols_count(const symbol_table *table) {
    return (int32_t)table->by_name.count;
}

int32_t symbols_label(const symbol_table *table, oph_string name) {
    uint32_t key;
    const symbol *entry = find_name(table, name, &key);
    return entry ? entry->label : -1;
}

oph_string symbols_name(const symbol_table *table, int32_t label) {
    const symbol *entry = find_label(table, label);
    return entry ? name_of(table, entry) : (oph_string){"", 0};
}

uint64_t symbols_hash(const symbol_table *table) {
    uint64_t hash = 0;
    for (int32_t i = 0; i < symbols_count(table); i++) {
        const symbol *entry = entry_at(table, i);
        hash ^= (uint64_t)hash_name(name_of(table, entry)) << 32 | (uint32_t)entry->label;
        hash *= UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    return hash;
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
