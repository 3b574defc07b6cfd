/* Saved states: the bytes that carry one resource, or those of a session. docs/state.md has the
 * layout, which every later release must go on reading. */
#ifndef OPHOST_RESOURCE_SAVED_STATE_H
#define OPHOST_RESOURCE_SAVED_STATE_H

#include "base/budget.h"
#include "resource/resource.h"

/* Bytes that grow at their end. Start one as `{.budget.host = host}`. */
struct state_writer {
    struct budget budget;
    struct buffer buffer;
    size_t size;
};

MUST_USE oph_error *state_writer_add(struct state_writer *writer, const void *data, size_t bytes);
void state_writer_free(struct state_writer *writer);

/* These numbers are stored. */
enum state_kind { STATE_OF_RESOURCE = 1, STATE_OF_SESSION = 2 };
enum { RECORD_IS_CHANGED = 1, RECORD_HAS_DATA = 2 };

/* One resource. What is read points into the saved bytes. */
struct state_record {
    const char *name; /* in its session; otherwise "" */
    const char *type;
    uint64_t flags;
    int64_t version;
    const void *data;
    size_t bytes;
};
typedef LIST(struct state_record) record_list;

/* Begin a state, add a record for each resource, and finish it as a uint8 vector. */
MUST_USE oph_error *saved_state_begin(struct state_writer *writer, enum state_kind kind);
MUST_USE oph_error *saved_state_add(struct state_writer *writer, const char *name,
                                    oph_resource *resource, bool has_data);
MUST_USE oph_error *saved_state_finish(struct state_writer *writer, oph_value **out_state);

/* Checks the bytes, and lists their records. */
MUST_USE oph_error *saved_state_read(struct arena *arena, enum state_kind kind, const void *data,
                                     uint64_t bytes, record_list *records);

/* Whether this is the data that the resource was last restored from. */
bool record_was_restored(const struct state_record *record, const oph_resource *resource);

/* Whether the resource can take the state that the record stands for. */
MUST_USE oph_error *record_check(const struct state_record *record, const oph_resource *resource);

/* The plugin's two callbacks, under the resource's lock. */
MUST_USE oph_error *resource_save(oph_resource *resource, struct state_writer *writer);
MUST_USE oph_error *resource_restore(oph_resource *resource, const struct state_record *record);

#endif
