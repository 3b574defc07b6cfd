/* An embedding table of bounded size, which evicts the row that was used least recently. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include <ophost/plugin.h>

enum {
    none,
    negative_id,
    evicted_stays_in_bucket,
    eviction_leak,
    find_not_mut,
    miss_unwritten,
    width_unchecked,
    entry_leak_on_failure,
    stale_oldest,
    export_capacity
};
#ifndef BUG
#define BUG none
#endif

enum { BUCKET_COUNT = 61, MAX_WIDTH = 4096 };

struct entry {
    int64_t id;
    float *row;
    struct entry *next_in_bucket, *newer, *older;
};

struct table {
    int64_t width, capacity, count;
    struct entry **buckets;
    struct entry *newest, *oldest;
};

/* The link that points at the entry for `id`, or the NULL that ends its bucket. */
static struct entry **link_to(const struct table *table, int64_t id) {
    int64_t bucket =
        BUG == negative_id ? id % BUCKET_COUNT : (int64_t)((uint64_t)id % BUCKET_COUNT);
    struct entry **link = &table->buckets[bucket];
    while (*link && (*link)->id != id) link = &(*link)->next_in_bucket;
    return link;
}

static void leave_order(struct table *table, struct entry *entry) {
    *(entry->newer ? &entry->newer->older : &table->newest) = entry->older;
    if (entry->older)
        entry->older->newer = entry->newer;
    else if (BUG != stale_oldest || entry->newer)
        table->oldest = entry->newer;
}

static void become_newest(struct table *table, struct entry *entry) {
    entry->newer = NULL;
    entry->older = table->newest;
    if (table->newest) table->newest->newer = entry;
    if (!table->oldest) table->oldest = entry;
    table->newest = entry;
}

static void evict_oldest(oph_call *call, struct table *table) {
    struct entry *victim = table->oldest;
    if (BUG != evicted_stays_in_bucket) *link_to(table, victim->id) = victim->next_in_bucket;
    leave_order(table, victim);
    if (BUG != eviction_leak) oph_free(call, victim->row);
    oph_free(call, victim);
    table->count--;
}

static struct entry *insert(oph_call *call, struct table *table, int64_t id) {
    struct entry *entry = oph_allocate(call, sizeof *entry);
    if (!entry) return NULL;
    *entry = (struct entry){.id = id, .row = oph_allocate(call, table->width * sizeof(float))};
    if (!entry->row) {
        if (BUG != entry_leak_on_failure) oph_free(call, entry);
        return NULL;
    }
    if (table->count == table->capacity) evict_oldest(call, table);
    *link_to(table, id) = entry;
    table->count++;
    return entry;
}

static void destroy_table(oph_call *call, void *instance) {
    struct table *table = instance;
    for (struct entry *entry = table->newest, *older; entry; entry = older) {
        older = entry->older;
        oph_free(call, entry->row);
        oph_free(call, entry);
    }
    oph_free(call, table->buckets);
    oph_free(call, table);
}

static void describe_table(oph_call *call, const void *instance, char *text, uint64_t capacity) {
    const struct table *table = instance;
    (void)call;
    snprintf(text, capacity, "%" PRId64 " of %" PRId64 " rows", table->count, table->capacity);
}

static oph_code create_table(oph_call *call) {
    const int64_t width = oph_int_attribute(call, 0), capacity = oph_int_attribute(call, 1);
    if (width < 1 || width > MAX_WIDTH || capacity < 1)
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"width\" must be from 1 to %d, and \"capacity\" at least 1", MAX_WIDTH);
    struct table *table = oph_allocate(call, sizeof *table);
    if (!table) return OPH_OUT_OF_MEMORY;
    *table = (struct table){.width = width, .capacity = capacity};
    table->buckets = oph_allocate(call, BUCKET_COUNT * sizeof(struct entry *));
    if (!table->buckets) {
        oph_free(call, table);
        return OPH_OUT_OF_MEMORY;
    }
    for (int i = 0; i < BUCKET_COUNT; i++) table->buckets[i] = NULL;
    return oph_output_resource(call, 0, table);
}

static oph_code store(oph_call *call) {
    struct table *table = oph_input_resource(call, 0);
    const oph_tensor *ids = oph_input(call, 1), *rows = oph_input(call, 2);
    if (BUG != width_unchecked && rows->shape[1] != table->width)
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "the table has %" PRId64 " columns, but \"rows\" has %" PRId64,
                        table->width, rows->shape[1]);
    for (int64_t i = 0; i < ids->shape[0]; i++) {
        struct entry *entry = *link_to(table, oph_i64(ids)[i]);
        if (entry)
            leave_order(table, entry);
        else
            entry = insert(call, table, oph_i64(ids)[i]);
        if (!entry) return OPH_OUT_OF_MEMORY;
        become_newest(table, entry);
        memcpy(entry->row, oph_f32(rows) + i * table->width, table->width * sizeof(float));
    }
    *oph_i64(oph_output(call, 0)) = table->count;
    return OPH_OK;
}

static oph_code find(oph_call *call) {
    struct table *table = oph_input_resource(call, 0);
    const oph_tensor *ids = oph_input(call, 1);
    const int64_t shape[2] = {ids->shape[0], table->width};
    const oph_tensor *rows = oph_allocate_output(call, 0, 2, shape);
    if (!rows) return OPH_FAILED;
    for (int64_t i = 0; i < ids->shape[0]; i++) {
        struct entry *entry = *link_to(table, oph_i64(ids)[i]);
        float *row = oph_f32(rows) + i * table->width;
        oph_u8(oph_output(call, 1))[i] = entry != NULL;
        if (entry) {
            memcpy(row, entry->row, table->width * sizeof *row);
            leave_order(table, entry);
            become_newest(table, entry);
        } else if (BUG != miss_unwritten) {
            memset(row, 0, table->width * sizeof *row);
        }
    }
    return OPH_OK;
}

static oph_code erase(oph_call *call) {
    struct table *table = oph_input_resource(call, 0);
    const oph_tensor *ids = oph_input(call, 1);
    for (int64_t i = 0; i < ids->shape[0]; i++) {
        struct entry **link = link_to(table, oph_i64(ids)[i]), *entry = *link;
        if (!entry) continue;
        *link = entry->next_in_bucket;
        leave_order(table, entry);
        oph_free(call, entry->row);
        oph_free(call, entry);
        table->count--;
    }
    *oph_i64(oph_output(call, 0)) = table->count;
    return OPH_OK;
}

static oph_code export_ids(oph_call *call) {
    const struct table *table = oph_input_resource(call, 0);
    const oph_tensor *ids =
        oph_allocate_output(call, 0, 1, BUG == export_capacity ? &table->capacity : &table->count);
    if (!ids) return OPH_FAILED;
    int64_t *next = oph_i64(ids);
    for (const struct entry *entry = table->newest; entry; entry = entry->older)
        *next++ = entry->id;
    return OPH_OK;
}

static const oph_resource_type table_type = {
    .size = sizeof(oph_resource_type),
    .name = "embedding.Table",
    .destroy = destroy_table,
    .describe = describe_table,
};

static const oph_op table_op = {
    .size = sizeof(oph_op),
    .signature = "Table<width: int = 3, capacity: int = 100, container: string = \"\","
                 " shared_name: string = \"\">() -> (table: resource<embedding.Table>)",
    .doc = "Makes an empty table for at most `capacity` rows of `width` numbers.",
    .compute = create_table,
};

static const oph_op store_op = {
    .size = sizeof(oph_op),
    .signature = "Store(table: mut resource<embedding.Table>, ids: int64[N], rows: float32[N, ?])"
                 " -> (count: int64[])",
    .doc = "Stores a row for each id, which may be any number, and gives the table's new size.",
    .compute = store,
    .samples = "[{\"inputs\": {\"ids\": [7, 1042], \"rows\": [[1, 2, 3], [4, 5, 6]]}}]",
};

#define FIND(access)                                                                               \
    "Find(table: " access "resource<embedding.Table>, ids: int64[N])"                              \
    " -> (rows: float32[N, ?], found: bool[N])"

static const oph_op find_op = {
    .size = sizeof(oph_op),
    .signature = BUG == find_not_mut ? FIND("") : FIND("mut "),
    .doc = "Gives the row of each id, or zeros, and counts that as a use.",
    .compute = find,
};

static const oph_op erase_op = {
    .size = sizeof(oph_op),
    .signature = "Erase(table: mut resource<embedding.Table>, ids: int64[N]) -> (count: int64[])",
    .doc = "Removes the rows of those ids that have one, and gives the table's new size.",
    .compute = erase,
};

static const oph_op ids_op = {
    .size = sizeof(oph_op),
    .signature = "Ids(table: resource<embedding.Table>) -> (ids: int64[?])",
    .doc = "Lists the ids in the table, the most recently used first.",
    .compute = export_ids,
};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_op *const ops[] = {&table_op, &store_op, &find_op, &erase_op, &ids_op, NULL};
    static const oph_resource_type *const resource_types[] = {&table_type, NULL};
    static const oph_plugin plugin = {
        .size = sizeof(oph_plugin),
        .domain = "embedding",
        .ops = ops,
        .resource_types = resource_types,
        .flags = OPH_PLUGIN_UNLOADABLE,
    };
    (void)api;
    return &plugin;
}
