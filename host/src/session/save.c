/* Saving and restoring the resources of a session's loading nodes. */
#include <inttypes.h>

#include "base/sized.h"
#include "op/load.h"
#include "resource/saved_state.h"
#include "session/session.h"

/* A resource of the session. Its name in the state is its key in a map of these. */
struct entry {
    oph_resource *resource;
    bool is_mutable;

    /* In restoring. */
    const struct state_record *record;
    struct state_writer backup;
    bool has_backup;
};

static void release_entry(void *object) {
    struct entry *entry = object;
    resource_release(entry->resource, HOLDER_RUN);
    state_writer_free(&entry->backup);
}

/* A shared resource goes by its own name and its container. A private one goes by `name`, and by a
 * number too if that is taken, as it may be in two branches. */
static oph_error *add_entry(struct arena *arena, struct map *entries, const char *name,
                            oph_resource *resource, bool is_mutable) {
    if (*resource->name)
        name = arena_format(arena, "\"%s\" in \"%s\"", resource->name, resource->container);
    else if (map_get(entries, name))
        name = arena_format(arena, "%s#%" PRId64, name, entries->count);
    NEED(name);
    struct entry *entry = map_get(entries, name);
    if (!entry) {
        NEED(entry = ARENA_NEW(arena, struct entry, 1));
        *entry = (struct entry){.resource = resource, .backup.budget.host = arena->host};
        resource_retain(resource, HOLDER_RUN);
        NEED(arena_defer(arena, release_entry, entry) && map_put(arena, entries, name, entry));
    }
    entry->is_mutable |= is_mutable;
    return NULL;
}

static oph_error *add_loaded(const oph_session *session, const struct operation *operation,
                             struct arena *arena, struct map *entries) {
    const struct location *location = &operation->site.location;
    const char *name = location->node ? location->node : "";
    for (const struct location *at = location->caller; at; at = at->caller)
        NEED(name = arena_format(arena, "%s/%s", at->node, name));
    bool is_mutable = operation_loads_mutable(operation);
    oph_resource *resource = session->states[operation->state_index].resource;
    if (resource) return add_entry(arena, entries, name, resource, is_mutable);
    const struct workspace workspace = {.threads = session->family->options.threads,
                                        .scope = session->family->scope};
    TRY(location_error(
        location, load_site(&operation->site, &workspace, &(struct shared_memo){0}, &resource)));
    oph_error *error = add_entry(arena, entries, name, resource, is_mutable);
    resource_release(resource, HOLDER_RUN);
    return error;
}

static oph_error *add_fed(const struct variable *input, const oph_tensor *handle,
                          struct arena *arena, struct map *entries) {
    oph_resource *resource = NULL;
    if (handle->dtype != OPH_HANDLE)
        return error_new(OPH_INVALID_ARGUMENT, "the input \"%s\" is not a handle", input->name);
    TRY(handle_check(arena->host, handle, &resource));
    return add_entry(arena, entries, input->name, resource, input->is_mutable);
}

static oph_error *list_entries(const oph_session *session, const oph_tensor *const *inputs,
                               struct arena *arena, struct map *entries) {
    const struct program *program = session->family->program;
    for (int64_t i = 0; inputs && i < program->block.inputs.count; i++)
        if (inputs[i]) TRY(add_fed(program->block.inputs.items[i], inputs[i], arena, entries));
    for (int64_t i = 0; i < program->stateful.count; i++)
        if (op_has(program->stateful.items[i]->site.op, OPH_OP_LOADS_RESOURCE))
            TRY(add_loaded(session, program->stateful.items[i], arena, entries));
    return NULL;
}

static oph_error *at_node(const struct entry *entry, oph_error *error) {
    return error_prefix(error, "%s: ", entry->resource->creator);
}

/* A thread-safe op's runs leave no mark. With no effect, its state is taken to be only a cache. */
static oph_error *check_kernel_states(const oph_session *session, bool is_saving) {
    const operation_list *stateful = &session->family->program->stateful;
    for (int64_t i = 0; i < stateful->count; i++) {
        const struct site *site = &stateful->items[i]->site;
        if (session->states[i].has_run ||
            (is_saving && op_has(site->op, OPH_OP_THREAD_SAFE) && op_has(site->op, OPH_OP_EFFECT)))
            return location_error(
                &site->location,
                error_new(OPH_UNSUPPORTED, "its kernel keeps a state, which cannot be %s",
                          is_saving ? "saved" : "set back; restore into a new session or a fork"));
    }
    return NULL;
}

/* ---- Saving ---- */

/* One that no node changes is left out unless it has changed, since it may be large. */
static bool needs_data(const struct entry *entry, bool may_skip) {
    bool can_save = entry->resource->type->descriptor.save;
    return entry->resource->is_changed ? can_save || !may_skip : can_save && entry->is_mutable;
}

static oph_error *save(const oph_session *session, const oph_tensor *const *inputs, bool may_skip,
                       struct arena *arena, struct state_writer *writer) {
    struct map entries = {0};
    if (!may_skip) TRY(check_kernel_states(session, true));
    TRY(list_entries(session, inputs, arena, &entries));
    TRY(saved_state_begin(writer, STATE_OF_SESSION));
    for (int64_t i = 0; i < entries.count; i++) {
        const struct entry *entry = entries.entries[i].value;
        TRY(at_node(entry, saved_state_add(writer, entries.entries[i].key, entry->resource,
                                           needs_data(entry, may_skip))));
    }
    return NULL;
}

oph_error *oph_session_save_state(oph_session *session, const oph_tensor *const *inputs,
                                  uint64_t flags, oph_value **out_state) {
    REQUIRE(out_state);
    *out_state = NULL;
    REQUIRE(session);
    TRY(sized_check_flags("oph_session_save_state", flags, OPH_STATE_SKIP_UNSAVABLE));
    struct arena arena = {.host = session->arena.host};
    struct state_writer writer = {.budget.host = arena.host};
    oph_error *error = save(session, inputs, flags & OPH_STATE_SKIP_UNSAVABLE, &arena, &writer);
    if (!error) error = saved_state_finish(&writer, out_state);
    state_writer_free(&writer);
    arena_free(&arena);
    return error;
}

/* ---- Restoring ---- */

static oph_error *match_records(const struct map *entries, const record_list *records) {
    for (int64_t i = 0; i < records->count; i++) {
        struct entry *entry = map_get(entries, records->items[i].name);
        if (!entry)
            return error_new(OPH_INVALID_ARGUMENT,
                             "the state is of another model: this one has no resource %s",
                             records->items[i].name);
        entry->record = &records->items[i];
    }
    for (int64_t i = 0; i < entries->count; i++)
        if (!((const struct entry *)entries->entries[i].value)->record)
            return error_new(OPH_INVALID_ARGUMENT,
                             "the state is of another model: it lacks the resource %s",
                             entries->entries[i].key);
    return NULL;
}

/* A resource that was lost with its worker has no state to go back to. */
static oph_error *back_up(struct entry *entry) {
    oph_error *error = resource_save(entry->resource, &entry->backup);
    entry->has_backup = !error;
    if (oph_error_code(error) != OPH_STATE_LOST) return error;
    oph_error_release(error);
    return NULL;
}

/* Consumes `error`, and returns it with a note if the resource keeps its new state. */
static oph_error *roll_back(const struct entry *entry, oph_error *error) {
    const struct state_writer *backup = &entry->backup;
    const struct state_record record = {.version = entry->resource->type->descriptor.state_version,
                                        .data = backup->size ? backup->buffer.storage->data : "",
                                        .bytes = backup->size};
    oph_error *failure = entry->has_backup ? resource_restore(entry->resource, &record) : NULL;
    oph_error_release(failure);
    if (entry->has_backup && !failure) return error;
    return error_prefix(error, "%s stays restored, but ", entry->record->name);
}

static oph_error *restore_all(struct entry *const *entries, int64_t count) {
    for (int64_t i = 0; i < count - 1; i++) TRY(at_node(entries[i], back_up(entries[i])));
    for (int64_t i = 0; i < count; i++) {
        oph_error *error =
            at_node(entries[i], resource_restore(entries[i]->resource, entries[i]->record));
        if (!error) continue;
        while (i-- > 0) error = roll_back(entries[i], error);
        return error;
    }
    return NULL;
}

static bool can_join(const struct entry *entry) {
    return *entry->resource->name && (!(entry->record->flags & RECORD_IS_CHANGED) ||
                                      record_was_restored(entry->record, entry->resource));
}

static oph_error *restore(const oph_session *session, const oph_tensor *const *inputs,
                          const record_list *records, bool joins_shared, struct arena *arena) {
    struct map entries = {0};
    LIST(struct entry *) changing = {0};
    TRY(list_entries(session, inputs, arena, &entries));
    TRY(match_records(&entries, records));
    TRY(check_kernel_states(session, false));
    for (int64_t i = 0; i < entries.count; i++) {
        struct entry *entry = entries.entries[i].value;
        if (joins_shared && can_join(entry)) continue;
        TRY(at_node(entry, record_check(entry->record, entry->resource)));
        if (entry->record->flags & RECORD_HAS_DATA) NEED(LIST_APPEND(arena, &changing, entry));
    }
    return restore_all(changing.items, changing.count);
}

oph_error *oph_session_restore_state(oph_session *session, const oph_tensor *const *inputs,
                                     uint64_t flags, const void *data, uint64_t bytes) {
    REQUIRE(session);
    TRY(sized_check_flags("oph_session_restore_state", flags, OPH_STATE_JOIN_SHARED));
    struct arena arena = {.host = session->arena.host};
    record_list records = {0};
    oph_error *error = saved_state_read(&arena, STATE_OF_SESSION, data, bytes, &records);
    if (!error) error = restore(session, inputs, &records, flags & OPH_STATE_JOIN_SHARED, &arena);
    arena_free(&arena);
    return error;
}
