/* Writing and reading the messages in a channel: 64-bit numbers, and what is made of them.
 *
 * A failure is kept in `status`. After one, writing does nothing, and reading gives zeros and
 * NULLs, so it is enough to look at `status` before the values are used. */
#ifndef OPHOST_WORKER_MESSAGE_H
#define OPHOST_WORKER_MESSAGE_H

#include "tensor/attribute.h"
#include "worker/channel.h"

struct message {
    struct channel *channel;
    struct arena *arena; /* for what reading copies out */
    size_t at;
    size_t end;      /* in reading */
    oph_code status; /* OPH_OK, OPH_OUT_OF_MEMORY, or OPH_BAD_FILE for one that is malformed */
};

/* Fails the message as malformed unless the condition holds, and says if all is well so far. */
bool message_require(struct message *message, bool condition);

/* Zeroed memory in the arena, or NULL. */
void *message_allocate(struct message *message, int64_t count, size_t item_size);

void put_number(struct message *message, int64_t number);
int64_t get_number(struct message *message);

/* A count of things that follow, each of which takes at least one number. */
int64_t get_count(struct message *message);

/* A zero follows the bytes, as it follows the host's strings, but the host never relies on it. A
 * negative length has no bytes. Reading gives a pointer into the channel, or NULL for that. */
void put_bytes(struct message *message, const void *data, int64_t length);
const char *get_bytes(struct message *message, int64_t *out_length);

/* It may be NULL. Reading gives a copy. */
void put_string(struct message *message, const char *string);
const char *get_string(struct message *message);

/* Room for a tensor's elements, aligned to DATA_ALIGNMENT, between two guard words. Writing gives
 * its offset in the channel. */
size_t put_room(struct message *message, size_t bytes);
void *get_room(struct message *message, size_t bytes);
bool room_is_intact(const struct channel *channel, size_t offset, size_t bytes);

/* A rank and its dimensions. A rank that no shape can have goes with no dimensions. */
struct shape {
    int32_t rank;
    int64_t dims[OPH_MAX_RANK];
};
void put_shape(struct message *message, int32_t rank, const int64_t *dims);
void get_shape(struct message *message, struct shape *out_shape);

/* A dense tensor of numbers or strings. What reading gives points into the channel. */
void put_tensor(struct message *message, const oph_tensor *tensor);
const oph_tensor *get_tensor(struct message *message);

/* A list that may hold NULLs. Reading does not check all that attribute_copy does. */
void put_attributes(struct message *message, const oph_attribute *const *attributes, int64_t count);
const oph_attribute **get_attributes(struct message *message, int64_t *out_count);

#endif
