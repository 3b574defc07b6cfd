/* OpenFst's archives. Both kinds start with an int32 magic number and an int32 version. An entry is
 * a key, as an int32 length and that many bytes, and then a binary FST.
 *
 * stlist:  the entries, then an empty key
 * sttable: the entries, an int64 count, the int64 position of each entry, and the count again */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "readers.h"

enum { FAR_VERSION = 1, LISTED_KEYS = 8, LISTED_KEY_BYTES = 40 };

/* What has been seen of the entries so far. */
typedef struct survey {
    source *file;
    const char *wanted;
    uint64_t count;
    uint64_t position; /* of the first FST that may be the one wanted, or 0 */
    char keys[LISTED_KEYS * (LISTED_KEY_BYTES + 4) + 1];
    poller poll;
} survey;

/* Moves past a key. An empty one is no entry. */
static oph_code read_key(survey *entries, bool *out_is_empty) {
    source *file = entries->file;
    uint32_t length = 0;
    const char *key = NULL;
    TRY(source_read(file, &length, sizeof length, "a key"));
    TRY(source_expect(file, length, 1, "a key"));
    if (length > SOURCE_WINDOW_BYTES) {
        return FAIL(file->call, OPH_LIMIT_EXCEEDED,
                    "%s has a key of %" PRIu32 " bytes; the limit is %d", file->path, length,
                    SOURCE_WINDOW_BYTES);
    }
    TRY(source_take(file, length, "a key", &key));
    *out_is_empty = length == 0;
    if (*out_is_empty) return OPH_OK;
    bool is_wanted = !*entries->wanted || field_is((oph_string){key, length}, entries->wanted);
    if (is_wanted && !entries->position) entries->position = file->position;
    if (entries->count++ < LISTED_KEYS) {
        size_t used = strlen(entries->keys);
        (void)snprintf(entries->keys + used, sizeof entries->keys - used, "%s\"%.*s\"",
                       used ? ", " : "", length < LISTED_KEY_BYTES ? (int)length : LISTED_KEY_BYTES,
                       key);
    }
    return poll_after(&entries->poll, SOURCE_WINDOW_BYTES);
}

/* Only reading an FST tells where it ends. */
static oph_code survey_list(survey *entries) {
    for (;;) {
        bool is_empty;
        TRY(read_key(entries, &is_empty));
        if (is_empty) return OPH_OK;
        fst_builder builder;
        TRY(builder_create(entries->file->call, entries->file->path, &builder));
        oph_code code = binary_read(entries->file, &builder);
        builder_destroy(&builder);
        TRY(code);
    }
}

static oph_code read_number(source *file, uint64_t position, uint64_t *out_number) {
    file->position = position;
    return source_read(file, out_number, sizeof *out_number, "the index");
}

static oph_code fail_index(const source *file) {
    return FAIL(file->call, OPH_BAD_FILE,
                "%s is truncated or damaged: it does not end in the index of an archive",
                file->path);
}

static oph_code survey_table(survey *entries) {
    source *file = entries->file;
    const uint64_t first = file->position, word = sizeof(uint64_t);
    uint64_t count = 0, repeated = 0, position = 0;
    TRY(source_expect(file, 2, word, "the index"));
    TRY(read_number(file, file->size - word, &count));
    if (count > (file->size - first) / word - 2) return fail_index(file);
    const uint64_t index = file->size - (count + 2) * word;
    TRY(read_number(file, index, &repeated));
    if (repeated != count || (!count && index != first)) return fail_index(file);
    for (uint64_t i = 0, previous = 0; i < count; i++, previous = position) {
        TRY(read_number(file, index + (i + 1) * word, &position));
        if (position >= index || (i ? position <= previous : position != first))
            return fail_index(file);
        file->position = position;
        bool is_empty;
        TRY(read_key(entries, &is_empty));
    }
    return OPH_OK;
}

oph_code far_find(source *file, const char *key) {
    struct {
        uint32_t magic, version;
    } opening = {0};
    TRY(source_read(file, &opening, sizeof opening, "the header"));
    if (opening.version != FAR_VERSION) {
        return FAIL(file->call, OPH_UNSUPPORTED,
                    "%s has version %" PRIu32
                    " of the archive format, which is not read; unpack it "
                    "with the farextract of the OpenFst that made it",
                    file->path, opening.version);
    }
    survey entries = {file, key, .poll.call = file->call};
    TRY(opening.magic == FAR_TABLE_MAGIC ? survey_table(&entries) : survey_list(&entries));
    if (!entries.count) return FAIL(file->call, OPH_BAD_FILE, "%s is an empty archive", file->path);
    const char *more =
        entries.count > LISTED_KEYS ? " and more, which farinfo --list_fsts lists" : "";
    if (!entries.position) {
        return FAIL(file->call, OPH_NOT_FOUND, "%s has no FST with the key \"%s\"; it has %s%s",
                    file->path, key, entries.keys, more);
    }
    if (!*key && entries.count > 1) {
        return FAIL(file->call, OPH_INVALID_ARGUMENT,
                    "%s is an archive of %" PRIu64 " FSTs; set \"key\" to one of %s%s", file->path,
                    entries.count, entries.keys, more);
    }
    file->position = entries.position;
    return OPH_OK;
}
