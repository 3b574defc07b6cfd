/* A resource that can be saved, with one fault of `save` or `restore` that -DFAULT=NAME plants. */
#include <stdlib.h>
#include <string.h>

#include <ophost/plugin.h>

enum {
    NONE,
    FIELD_NOT_SAVED,
    NOT_CLEARED,
    OLD_ITEMS_LEAKED,
    COUNT_TRUSTED,
    CURSOR_TRUSTED,
    SHORT_HEADER_READ,
    CHANGED_BEFORE_CHECKING,
    FREED_BEFORE_ALLOCATING,
    DATA_KEPT,
    POINTER_SAVED,
    EMPTY_REFUSED,
    CUT_TO_32_BITS,
    CHANGED_BY_SAVING,
    COPY_OVERRUN,
};

#define HAS(name) (FAULT == (name))

struct header {
    int64_t count;
    int64_t cursor; /* the item that Next gives */
    uint64_t sum;
};

struct journal {
    struct header header;
    int64_t *items;
};

static void destroy(oph_call *call, void *instance) {
    (void)call;
    if (!HAS(DATA_KEPT)) free(((struct journal *)instance)->items);
    free(instance);
}

static oph_code save(oph_call *call, const void *instance) {
    const struct journal *journal = instance;
    if (HAS(POINTER_SAVED)) return oph_write_state(call, journal, sizeof *journal);
    const oph_code code = oph_write_state(call, &journal->header, sizeof journal->header);
    if (HAS(CHANGED_BY_SAVING)) ((struct journal *)instance)->header.cursor = 0;
    return code ? code : oph_write_state(call, journal->items, (uint64_t)journal->header.count * 8);
}

static int is_valid(struct header header, uint64_t item_bytes) {
    return (HAS(COUNT_TRUSTED) ||
            (item_bytes % 8 == 0 && header.count == (int64_t)item_bytes / 8)) &&
           header.count >= HAS(EMPTY_REFUSED) &&
           (HAS(CURSOR_TRUSTED) || (header.cursor >= 0 && header.cursor <= header.count));
}

static oph_code restore(oph_call *call, void *instance, const void *data, uint64_t bytes,
                        int64_t version) {
    (void)version;
    struct journal *journal = instance;
    struct header header;
    if (HAS(POINTER_SAVED) && bytes == sizeof *journal) {
        memcpy(journal, data, sizeof *journal);
        return OPH_OK;
    }
    if (bytes < sizeof header && !HAS(SHORT_HEADER_READ))
        return oph_fail(call, OPH_BAD_FILE, "the header is cut short");
    memcpy(&header, data, sizeof header);
    if (HAS(CHANGED_BEFORE_CHECKING)) journal->header.sum = header.sum;
    if (!is_valid(header, bytes - sizeof header))
        return oph_fail(call, OPH_BAD_FILE, "a bad header");
    if (HAS(NOT_CLEARED) && header.count < journal->header.count) header.sum += journal->header.sum;
    if (HAS(CUT_TO_32_BITS)) header.sum = (uint64_t)(int32_t)header.sum;
    if (HAS(FIELD_NOT_SAVED)) header.cursor = 0;
    if (HAS(FREED_BEFORE_ALLOCATING)) {
        free(journal->items);
        *journal = (struct journal){{0, 0, 0}, NULL};
    }
    int64_t *items = (int64_t *)((char *)data + sizeof header);
    if (!HAS(DATA_KEPT)) {
        void *copy = malloc((size_t)header.count * 8 + 1);
        if (!copy) return OPH_OUT_OF_MEMORY;
        items = memcpy(copy, items, (size_t)header.count * 8);
        if (HAS(COPY_OVERRUN)) items[header.count] = 0;
    }
    if (!HAS(OLD_ITEMS_LEAKED) && !HAS(DATA_KEPT)) free(journal->items);
    *journal = (struct journal){header, items};
    return OPH_OK;
}

static oph_code make(oph_call *call) {
    struct journal *journal = calloc(1, sizeof *journal);
    return journal ? oph_output_resource(call, 0, journal) : OPH_OUT_OF_MEMORY;
}

static oph_code add(oph_call *call) {
    struct journal *journal = oph_input_resource(call, 0);
    int64_t *items = realloc(journal->items, (size_t)(journal->header.count + 1) * 8);
    if (!items) return OPH_OUT_OF_MEMORY;
    journal->items = items;
    journal->header.sum +=
        (uint64_t)(items[journal->header.count++] = *oph_i64(oph_input(call, 1)));
    *oph_i64(oph_output(call, 0)) = (int64_t)journal->header.sum;
    return OPH_OK;
}

static oph_code next(oph_call *call) {
    struct journal *journal = oph_input_resource(call, 0);
    struct header *header = &journal->header;
    *oph_i64(oph_output(call, 0)) =
        header->cursor == header->count ? -1 : journal->items[header->cursor++];
    return OPH_OK;
}

#define OP(text, function)                                                                         \
    &(const oph_op) {                                                                              \
        .size = sizeof(oph_op), .signature = (text), .compute = (function)                         \
    }

static const oph_op *const ops[] = {
    OP("Open<container: string = \"\", shared_name: string = \"\">() -> (j: "
       "resource<journal.Journal>)",
       make),
    OP("Add(j: mut resource<journal.Journal>, x: int64[]) -> (sum: int64[])", add),
    OP("Next(j: mut resource<journal.Journal>) -> (x: int64[])", next), NULL};

static const oph_resource_type type = {.size = sizeof type,
                                       .name = "journal.Journal",
                                       .destroy = destroy,
                                       .save = save,
                                       .restore = restore};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_resource_type *const types[] = {&type, NULL};
    static const oph_plugin plugin = {
        .size = sizeof plugin, .domain = "journal", .ops = ops, .resource_types = types};
    (void)api;
    return &plugin;
}
