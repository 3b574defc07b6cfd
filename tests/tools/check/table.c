/* A table of rows by key, which locks for itself. It is sound unless FAULT names one of the faults
 * below, each of which takes several calls, or several threads, to show. */
#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ophost/plugin.h>

enum fault {
    NONE,
    DANGLING_ROW,
    REPLACED_ROW_LEAKED,
    BORROWED_KEY,
    CAPACITY_RAISED_EARLY,
    TAIL_NOT_COPIED,
    LONG_DESCRIPTION,
    CYCLE,
    NO_LOCK,
    READER_WITHOUT_LOCK,
    UNLOCKED_EARLY,
    WRITER_WITH_READ_LOCK,
    MISSING_MUT,
    LOCKED_ON_RETURN,
    LOCKED_TWICE,
    LOCK_ORDER,
};
#ifndef FAULT
#define FAULT NONE
#endif

typedef struct row {
    char *key;
    float *numbers;
    int64_t key_length, length;
} row;

typedef struct table {
    pthread_rwlock_t lock;
    row *rows;
    int64_t count, capacity, reads;
    oph_resource *parent;
} table;

static void lock(table *self, bool writes) {
    if (FAULT == NO_LOCK || FAULT == MISSING_MUT) return;
    if (writes && FAULT != WRITER_WITH_READ_LOCK)
        pthread_rwlock_wrlock(&self->lock);
    else
        pthread_rwlock_rdlock(&self->lock);
}

static void unlock(table *self) {
    if (FAULT != NO_LOCK && FAULT != MISSING_MUT) pthread_rwlock_unlock(&self->lock);
}

static oph_code make_table(oph_call *call) {
    table *self = calloc(1, sizeof *self);
    if (!self) return OPH_OUT_OF_MEMORY;
    pthread_rwlock_init(&self->lock, NULL);
    return oph_output_resource(call, 0, self);
}

static void free_row(const row *gone) {
    if (FAULT != BORROWED_KEY) free(gone->key);
    free(gone->numbers);
}

static void destroy_table(oph_call *call, void *instance) {
    table *self = instance;
    for (int64_t i = 0; i < self->count; i++) free_row(&self->rows[i]);
    oph_release(call, self->parent);
    free(self->rows);
    free(self);
}

static void describe_table(oph_call *call, const void *instance, char *text, uint64_t capacity) {
    table *self = (table *)instance;
    (void)call;
    lock(self, false);
    (void)snprintf(text, FAULT == LONG_DESCRIPTION ? 512 : capacity, "a table of %" PRId64,
                   self->count);
    unlock(self);
}

static row *find_row(const table *self, oph_string key) {
    for (row *found = self->rows; found < self->rows + self->count; found++)
        if (found->key_length == key.length && !memcmp(found->key, key.data, (size_t)key.length))
            return found;
    return NULL;
}

static row *add_row(table *self, oph_string key) {
    if (self->count == self->capacity) {
        const int64_t capacity = 2 * self->capacity + 1;
        if (FAULT == CAPACITY_RAISED_EARLY && self->rows) self->capacity = capacity;
        row *rows = realloc(self->rows, (size_t)capacity * sizeof *rows);
        if (!rows) return NULL;
        self->rows = rows;
        self->capacity = capacity;
    }
    char *copy = FAULT == BORROWED_KEY ? (char *)key.data : malloc((size_t)key.length + 1);
    if (!copy) return NULL;
    if (FAULT != BORROWED_KEY) memcpy(copy, key.data, (size_t)key.length);
    self->rows[self->count] = (row){copy, .key_length = key.length};
    return &self->rows[self->count++];
}

static oph_code put(oph_call *call) {
    table *self = oph_input_resource(call, 0);
    const oph_string key = *oph_strings(oph_input(call, 1));
    const oph_tensor *given = oph_input(call, 2);
    float *numbers = malloc((size_t)oph_bytes(given) + 1);
    if (!numbers) return OPH_OUT_OF_MEMORY;
    lock(self, true);
    row *target = find_row(self, key);
    const bool copies_too_few =
        FAULT == TAIL_NOT_COPIED && target && target->length < oph_count(given);
    memcpy(numbers, given->data,
           copies_too_few ? (size_t)target->length * sizeof(float) : (size_t)oph_bytes(given));
    if (!target) target = add_row(self, key);
    if (target) {
        if (FAULT != REPLACED_ROW_LEAKED || target->length == oph_count(given))
            free(target->numbers);
        target->numbers = numbers;
        target->length = oph_count(given);
    }
    unlock(self);
    if (!target) free(numbers);
    return target ? OPH_OK : OPH_OUT_OF_MEMORY;
}

static oph_code get(oph_call *call) {
    table *self = oph_input_resource(call, 0);
    if (FAULT != READER_WITHOUT_LOCK) lock(self, false);
    if (FAULT == MISSING_MUT) self->reads++;
    const row *found = find_row(self, *oph_strings(oph_input(call, 1)));
    if (!found && FAULT == LOCKED_ON_RETURN) return oph_fail(call, OPH_NOT_FOUND, "no such key");
    const row copy = found ? *found : (row){0};
    if (FAULT == UNLOCKED_EARLY) unlock(self);
    const oph_tensor *numbers = found ? oph_allocate_output(call, 0, 1, &copy.length) : NULL;
    if (numbers && copy.length) memcpy(numbers->data, copy.numbers, (size_t)oph_bytes(numbers));
    if (FAULT != READER_WITHOUT_LOCK && FAULT != UNLOCKED_EARLY) unlock(self);
    return !found ? oph_fail(call, OPH_NOT_FOUND, "no such key") : numbers ? OPH_OK : OPH_FAILED;
}

static oph_code remove_row(oph_call *call) {
    table *self = oph_input_resource(call, 0);
    lock(self, true);
    row *found = find_row(self, *oph_strings(oph_input(call, 1)));
    if (found) free_row(found);
    if (found && FAULT != DANGLING_ROW) *found = self->rows[--self->count];
    unlock(self);
    return OPH_OK;
}

static pthread_mutex_t link_lock = PTHREAD_MUTEX_INITIALIZER;

/* Gives the second table's count, and makes it the first's parent if that makes no cycle. */
static oph_code link_tables(oph_call *call) {
    table *self = oph_input_resource(call, 0), *other = oph_input_resource(call, 1);
    const bool is_in_order = FAULT == LOCK_ORDER || self < other;
    if (FAULT == LOCKED_TWICE && self == other) pthread_mutex_lock(&link_lock);
    if (FAULT != LOCK_ORDER) pthread_mutex_lock(&link_lock);
    lock(is_in_order ? self : other, true);
    if (self != other) lock(is_in_order ? other : self, true);
    *oph_i64(oph_output(call, 0)) = other->count;
    if (!self->parent && self != other && (!other->parent || FAULT == CYCLE)) {
        self->parent = oph_input_handle(call, 1);
        oph_retain(call, self->parent);
    }
    if (self != other) unlock(other);
    unlock(self);
    if (FAULT != LOCK_ORDER) pthread_mutex_unlock(&link_lock);
    return OPH_OK;
}

#define OP(signature, function) (&(const oph_op){sizeof(oph_op), signature, .compute = (function)})
#define TABLE "table: mut resource<table.Table>"

static const oph_resource_type type = {sizeof type, "table.Table",
                                       .flags = FAULT == MISSING_MUT ? 0 : OPH_RESOURCE_THREAD_SAFE,
                                       .destroy = destroy_table, .describe = describe_table};
static const oph_resource_type *const types[] = {&type, NULL};
static const oph_op *const ops[] = {
    OP("Table() -> (table: resource<table.Table>)", make_table),
    OP("Put(" TABLE ", key: string[], numbers: float32[N]) -> ()", put),
    OP("Get(table: resource<table.Table>, key: string[]) -> (numbers: float32[?])", get),
    OP("Remove(" TABLE ", key: string[]) -> ()", remove_row),
    OP("Link(" TABLE ", other: mut resource<table.Table>) -> (count: int64[])", link_tables),
    NULL,
};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_plugin plugin = {sizeof plugin, "table", ops, .resource_types = types};
    (void)api;
    return &plugin;
}
