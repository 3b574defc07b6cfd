/* Writing a watch folder. */
#include "watch/folder.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/output.h"
#include "base/text.h"
#include "base/utf8.h"

/* A file's name may have 255 bytes, of which a number and the suffix need some. */
enum { STEM_LIMIT = 224 };

/* Appends the character that `at` starts with, or %XX if it is special or not UTF-8. Returns how
 * many bytes that took. */
static int add_character(struct text *text, const char *at, bool is_special) {
    uint32_t character = 0;
    int length = is_special ? 0 : utf8_decode(at, (int64_t)strnlen(at, UTF8_LONGEST), &character);
    if (length)
        text_add(text, "%.*s", length, at);
    else
        text_add(text, "%%%02X", (uint8_t)*at);
    return length ? length : 1;
}

/* A name that is cut short gets "%~" and a number, which no escaped name contains. */
static const char *file_name(const struct folder *folder, const char *name) {
    struct text *stem = TEXT(256);
    const char *at = name;
    while (*at && stem->length < STEM_LIMIT)
        at += add_character(
            stem, at, (uint8_t)*at < ' ' || strchr("/\\%", *at) || (*at == '.' && at == name));
    if (*at) text_add(stem, "%%~%" PRId64, folder->values.count);
    assert(stem->length + strlen(".npy") <= NAME_MAX);
    return arena_format(folder->arena, "%s.npy", stem->data);
}

oph_error *folder_save(struct folder *folder, const oph_watch_point *point, int64_t order) {
    struct saved_value saved = {*point, file_name(folder, point->name), order,
                                folder->values.count};
    NEED(saved.file);
    const char *path = arena_format(folder->arena, "%s/%s", folder->path, saved.file);
    NEED(path);
    TRY(oph_tensor_save(folder->arena->host, point->tensor, path));
    saved.point.tensor = NULL;
    NEED(LIST_APPEND(folder->arena, &folder->values, saved));
    return NULL;
}

/* ---- The index ---- */

static void write_text(struct output *output, const char *text) {
    output_write(output, text, strlen(text));
}

/* Writes nothing for NULL. */
static void write_member(struct output *output, const char *start, const char *value) {
    if (!value) return;
    write_text(output, start);
    write_text(output, ": \"");
    for (const char *at = value; *at;) {
        struct text *character = TEXT(8);
        if ((uint8_t)*at < ' ' || strchr("\"\\", *at))
            text_add(character, "\\u%04x", *at++);
        else
            at += add_character(character, at, false);
        write_text(output, character->data);
    }
    write_text(output, "\"");
}

static oph_error *write_index(const struct folder *folder, bool is_complete, const char *path,
                              struct output *output) {
    TRY(output_open(folder->arena->host, path, output));
    write_text(output, text_add(TEXT(64), "{\"version\": 1, \"complete\": %s, \"values\": [",
                                is_complete ? "true" : "false"));
    for (int64_t i = 0; i < folder->values.count; i++) {
        const struct saved_value *saved = &folder->values.items[i];
        write_text(output, i ? ",\n" : "\n");
        write_member(output, "{\"name\"", saved->point.name);
        write_member(output, ", \"file\"", saved->file);
        write_member(output, ", \"kind\"", saved->point.kind);
        write_member(output, ", \"node\"", saved->point.node);
        write_member(output, ", \"domain\"", saved->point.domain);
        write_member(output, ", \"op\"", saved->point.op);
        write_member(output, ", \"body\"", saved->point.body);
        write_text(output, "}");
    }
    write_text(output, "\n]}\n");
    TRY(output_finish(output));
    return output_publish(output);
}

static int by_order(const void *left, const void *right) {
    const struct saved_value *a = left;
    const struct saved_value *b = right;
    int64_t difference = a->order != b->order ? a->order - b->order : a->number - b->number;
    return (difference > 0) - (difference < 0);
}

oph_error *folder_write_index(struct folder *folder, bool is_complete) {
    const char *path = arena_format(folder->arena, "%s/watch.json", folder->path);
    NEED(path);
    if (folder->values.count)
        qsort(folder->values.items, (size_t)folder->values.count, sizeof *folder->values.items,
              by_order);
    struct output output = {0};
    oph_error *error = write_index(folder, is_complete, path, &output);
    output_close(&output);
    return error ? error_prefix(error, "%s: ", path) : NULL;
}
