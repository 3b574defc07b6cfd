/* Writing and reading saved states, and saving and restoring one resource. */
#include "resource/saved_state.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>

static const char magic[8] = {'O', 'P', 'H', 'S', 'T', 'A', 'T', 'E'};
enum { FORMAT_VERSION = 1, NUMBER_BYTES = 8, LEAST_CAPACITY = 256 };

/* 64-bit FNV-1a, which any one changed byte changes. Unlike base/hash.h, it is part of a format. */
static uint64_t checksum(const char *data, size_t bytes) {
    uint64_t sum = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < bytes; i++) sum = (sum ^ (uint8_t)data[i]) * UINT64_C(0x100000001b3);
    return sum;
}

/* ---- Calling the plugin ---- */

static oph_error *about(const oph_resource *resource, const char *action, oph_error *error) {
    return error_prefix(error, "%s %s #%" PRId64 ": ", action, resource->type->descriptor.name,
                        resource->id);
}

static oph_error *check_type_saves(const oph_resource *resource) {
    if (resource->type->descriptor.save) return NULL;
    return error_new(OPH_UNSUPPORTED, "its type has no `save` and `restore`");
}

static oph_error *lock(oph_resource *resource, bool writes) {
    /* Queued work may be using the part of it that is on a device. */
    if (*resource->device) host_settle(resource->host, SETTLE_WAITING);
    if (writes) TRY(resource_check_not_captured(resource));
    const char *obstacle =
        resource_needs_lock(resource) ? kernel_lock_acquire(&resource->lock, writes) : NULL;
    return obstacle ? error_new(OPH_INVALID_ARGUMENT, "it %s", obstacle) : NULL;
}

static void unlock(oph_resource *resource) {
    if (resource_needs_lock(resource)) kernel_lock_release(&resource->lock);
}

oph_error *resource_save(oph_resource *resource, struct state_writer *writer) {
    TRY(about(resource, "saving", check_type_saves(resource)));
    TRY(about(resource, "saving", lock(resource, false)));
    oph_error *error = resource->type->save(resource->type, resource->instance, writer);
    unlock(resource);
    return about(resource, "saving", error);
}

oph_error *resource_restore(oph_resource *resource, const struct state_record *record) {
    TRY(about(resource, "restoring", lock(resource, true)));
    oph_error *error = resource->type->restore(resource->type, resource->instance, record);
    if (!error) {
        resource_note_change(resource);
        resource->restored_checksum = checksum(record->data, record->bytes);
    }
    unlock(resource);
    return about(resource, "restoring", error);
}

bool record_was_restored(const struct state_record *record, const oph_resource *resource) {
    return resource->restored_checksum == checksum(record->data, record->bytes);
}

static oph_error *find_misfit(const struct state_record *record, const oph_resource *resource) {
    const oph_resource_type *type = &resource->type->descriptor;
    if (strcmp(record->type, type->name) != 0)
        return error_new(OPH_INVALID_ARGUMENT, "the state is that of a %s", record->type);
    if (!record->flags && resource->is_changed)
        return error_new(OPH_UNSUPPORTED, "it has changed, but the state has it as it was loaded; "
                                          "restore into a new session");
    if (!(record->flags & RECORD_HAS_DATA)) return NULL;
    TRY(check_type_saves(resource));
    if (record->version <= type->state_version) return NULL;
    return error_new(OPH_UNSUPPORTED,
                     "the state has version %" PRId64 ", but the plugin reads up to %" PRId64
                     "; use a newer plugin",
                     record->version, type->state_version);
}

oph_error *record_check(const struct state_record *record, const oph_resource *resource) {
    return about(resource, "restoring", find_misfit(record, resource));
}

/* ---- Writing ---- */

oph_error *state_writer_add(struct state_writer *writer, const void *data, size_t bytes) {
    if (bytes > SIZE_MAX / 4 - writer->size) return error_no_memory_for(bytes);
    size_t size = writer->size + bytes;
    if (size > writer->buffer.capacity)
        TRY(buffer_replace(&writer->buffer, &writer->budget, size + writer->size + LEAST_CAPACITY,
                           writer->size));
    if (bytes) memcpy(writer->buffer.storage->data + writer->size, data, bytes);
    writer->size = size;
    return NULL;
}

void state_writer_free(struct state_writer *writer) {
    buffer_free(&writer->buffer, &writer->budget);
    writer->size = 0;
}

static oph_error *add_number(struct state_writer *writer, uint64_t number) {
    return state_writer_add(writer, &(uint64_t){htole64(number)}, NUMBER_BYTES);
}

static oph_error *add_string(struct state_writer *writer, const char *string) {
    return state_writer_add(writer, string, strlen(string) + 1);
}

oph_error *saved_state_begin(struct state_writer *writer, enum state_kind kind) {
    TRY(state_writer_add(writer, magic, sizeof magic));
    TRY(add_number(writer, FORMAT_VERSION));
    return add_number(writer, kind);
}

oph_error *saved_state_add(struct state_writer *writer, const char *name, oph_resource *resource,
                           bool has_data) {
    const oph_resource_type *type = &resource->type->descriptor;
    TRY(add_string(writer, name));
    TRY(add_string(writer, type->name));
    TRY(add_number(writer, (resource->is_changed ? RECORD_IS_CHANGED : 0) |
                               (has_data ? RECORD_HAS_DATA : 0)));
    TRY(add_number(writer, (uint64_t)type->state_version));
    TRY(add_number(writer, 0)); /* the length of the data, which is not known yet */
    size_t start = writer->size;
    if (has_data) TRY(resource_save(resource, writer));
    memcpy(writer->buffer.storage->data + start - NUMBER_BYTES,
           &(uint64_t){htole64(writer->size - start)}, NUMBER_BYTES);
    return NULL;
}

oph_error *saved_state_finish(struct state_writer *writer, oph_value **out_state) {
    TRY(add_number(writer, checksum(writer->buffer.storage->data, writer->size)));
    const oph_tensor view = {.data = writer->buffer.storage->data,
                             .device_type = OPH_DEVICE_CPU,
                             .rank = 1,
                             .dtype = OPH_UINT8,
                             .shape = &(int64_t){(int64_t)writer->size}};
    return value_share(writer->budget.host, &view, &writer->buffer.storage->owner, out_state);
}

/* ---- Reading ---- */

/* Reading past the end makes `at` NULL, and gives NULLs and zeros from then on. */
struct reader {
    const char *at;
    const char *end;
};

static const char *take(struct reader *reader, uint64_t bytes) {
    const char *start = reader->at;
    reader->at = start && bytes <= (uint64_t)(reader->end - start) ? start + bytes : NULL;
    return reader->at ? start : NULL;
}

static uint64_t take_number(struct reader *reader) {
    uint64_t number = 0;
    const char *bytes = take(reader, sizeof number);
    if (bytes) memcpy(&number, bytes, sizeof number);
    return le64toh(number);
}

static const char *take_string(struct reader *reader) {
    if (!reader->at) return NULL;
    return take(reader, strnlen(reader->at, (size_t)(reader->end - reader->at)) + 1);
}

static oph_error *damaged(void) {
    return error_new(OPH_BAD_FILE, "the saved state is damaged or cut short");
}

/* Leaves the reader around the records. */
static oph_error *read_frame(struct reader *reader, enum state_kind kind) {
    const char *start = take(reader, sizeof magic);
    if (!start || memcmp(start, magic, sizeof magic) != 0)
        return error_new(OPH_BAD_FILE, "the data is not a saved state");
    uint64_t version = take_number(reader);
    uint64_t their_kind = take_number(reader);
    if (!reader->at || reader->end - reader->at < NUMBER_BYTES) return damaged();
    struct reader trailer = {reader->end - NUMBER_BYTES, reader->end};
    reader->end = trailer.at;
    if (take_number(&trailer) != checksum(start, (size_t)(reader->end - start))) return damaged();
    if (version != FORMAT_VERSION)
        return error_new(OPH_UNSUPPORTED,
                         "the saved state has format %" PRIu64 "; use a newer ophost", version);
    if (their_kind == kind) return NULL;
    return error_new(OPH_INVALID_ARGUMENT, "the state is that of %s",
                     kind == STATE_OF_SESSION ? "one resource, not of a session"
                                              : "a session, not of one resource");
}

oph_error *saved_state_read(struct arena *arena, enum state_kind kind, const void *data,
                            uint64_t bytes, record_list *records) {
    struct reader reader = {data, data ? (const char *)data + bytes : NULL};
    TRY(read_frame(&reader, kind));
    while (reader.at != reader.end) {
        struct state_record record = {0};
        record.name = take_string(&reader);
        record.type = take_string(&reader);
        record.flags = take_number(&reader);
        record.version = (int64_t)take_number(&reader);
        record.bytes = take_number(&reader);
        record.data = take(&reader, record.bytes);
        if (!reader.at || record.flags > (RECORD_IS_CHANGED | RECORD_HAS_DATA) ||
            record.version < 1)
            return damaged();
        NEED(LIST_APPEND(arena, records, record));
    }
    return NULL;
}

/* ---- One resource ---- */

static bool holds_resource(const oph_tensor *handle) {
    return handle->dtype == OPH_HANDLE && handle->data && handle_of(handle);
}

static oph_error *find_resource(const oph_tensor *handle, oph_resource **out_resource) {
    if (!holds_resource(handle))
        return error_new(OPH_INVALID_ARGUMENT, "the tensor is not a handle");
    *out_resource = handle_of(handle);
    return NULL;
}

int32_t oph_resource_has_changed(const oph_tensor *handle) {
    return handle && holds_resource(handle) && handle_of(handle)->is_changed;
}

oph_error *oph_resource_save(const oph_tensor *handle, oph_value **out_state) {
    REQUIRE(out_state);
    *out_state = NULL;
    REQUIRE(handle);
    oph_resource *resource = NULL;
    TRY(find_resource(handle, &resource));
    struct state_writer writer = {.budget.host = resource->host};
    oph_error *error = saved_state_begin(&writer, STATE_OF_RESOURCE);
    if (!error) error = saved_state_add(&writer, "", resource, true);
    if (!error) error = saved_state_finish(&writer, out_state);
    state_writer_free(&writer);
    return error;
}

static oph_error *restore_one(struct arena *arena, oph_resource *resource, const void *data,
                              uint64_t bytes) {
    record_list records = {0};
    TRY(saved_state_read(arena, STATE_OF_RESOURCE, data, bytes, &records));
    if (records.count != 1 || !(records.items[0].flags & RECORD_HAS_DATA)) return damaged();
    TRY(record_check(&records.items[0], resource));
    return resource_restore(resource, &records.items[0]);
}

oph_error *oph_resource_restore(const oph_tensor *handle, const void *data, uint64_t bytes) {
    REQUIRE(handle);
    oph_resource *resource = NULL;
    TRY(find_resource(handle, &resource));
    struct arena arena = {.host = resource->host};
    oph_error *error = restore_one(&arena, resource, data, bytes);
    arena_free(&arena);
    return error;
}
