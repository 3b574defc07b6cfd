/* The word list of vocab.c: UTF-8 text with one word on each line. The first has the id 0. */
#ifndef WORD_LIST_H
#define WORD_LIST_H

#include <errno.h>
#include <iconv.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <ophost/plugin.h>

struct entry {
    oph_string word; /* points into the vocabulary's text */
    int64_t id;
};

struct vocabulary {
    char *text; /* the whole file */
    int64_t text_length;
    struct entry *entries; /* sorted by word */
    int64_t count;
};

static int compare_words(const void *left, const void *right) {
    const oph_string *a = left, *b = right; /* an entry starts with its word */
    if (a->length != b->length) return a->length < b->length ? -1 : 1;
    return a->length ? memcmp(a->data, b->data, (size_t)a->length) : 0;
}

static int64_t find_id(const struct vocabulary *vocabulary, oph_string word, int64_t unknown) {
    const struct entry *found = bsearch(&word, vocabulary->entries, (size_t)vocabulary->count,
                                        sizeof *found, compare_words);
    return found ? found->id : unknown;
}

static bool is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

/* Takes the next word off the front of `rest`. It is empty if there is none. */
static oph_string take_word(oph_string *rest) {
    const char *start = rest->data, *end = start + rest->length;
    while (start < end && is_space(*start)) start++;
    const char *stop = start;
    while (stop < end && !is_space(*stop)) stop++;
    *rest = (oph_string){stop, end - stop};
    return (oph_string){start, stop - start};
}

/* ---- Reading ---- */

/* Takes the next line off the front of `rest`. It may end in LF, CR LF or CR. */
static oph_string take_line(oph_string *rest) {
    const char *start = rest->data, *stop = start, *end = start + rest->length;
    while (stop < end && *stop != '\n' && *stop != '\r') stop++;
    const char *next = stop + (stop < end && *stop == '\r');
    next += next < end && *next == '\n';
    *rest = (oph_string){next, end - next};
    return (oph_string){start, stop - start};
}

/* Text in another encoding would load, and then match nothing. */
static oph_code require_utf8(oph_call *call, const char *path, oph_string text) {
    if (text.length >= 2 && memcmp(text.data, "\x1f\x8b", 2) == 0)
        return oph_fail(call, OPH_BAD_FILE, "%s is gzipped; unpack it with gunzip", path);
    size_t left = (size_t)text.length, room = left * sizeof(wchar_t);
    char *in = (char *)text.data, *out = oph_scratch(call, room);
    if (!out) return OPH_OUT_OF_MEMORY;
    iconv_t decoder = iconv_open("WCHAR_T", "UTF-8");
    if ((intptr_t)decoder == -1) return oph_fail(call, OPH_FAILED, "iconv: %s", strerror(errno));
    (void)iconv(decoder, &in, &left, &out, &room);
    (void)iconv_close(decoder);
    if (left == 0 && !memchr(text.data, '\0', (size_t)text.length)) return OPH_OK;
    return oph_fail(call, OPH_BAD_FILE, "%s is not UTF-8 text; save it as that", path);
}

static oph_code read_text(oph_call *call, const char *path, struct vocabulary *vocabulary) {
    struct stat status;
    if (stat(path, &status) != 0)
        return oph_fail(call, OPH_NOT_FOUND, "cannot find %s: %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode)) return oph_fail(call, OPH_BAD_FILE, "%s is not a file", path);
    const size_t size = (size_t)status.st_size;
    vocabulary->text = oph_allocate(call, size);
    vocabulary->text_length = status.st_size;
    if (!vocabulary->text) return OPH_OUT_OF_MEMORY;
    FILE *file = fopen(path, "rb");
    if (!file) return oph_fail(call, OPH_IO_ERROR, "cannot open %s: %s", path, strerror(errno));
    const bool is_whole = fread(vocabulary->text, 1, size, file) == size;
    (void)fclose(file);
    if (!is_whole) return oph_fail(call, OPH_IO_ERROR, "cannot read all of %s", path);
    return require_utf8(call, path, (oph_string){vocabulary->text, vocabulary->text_length});
}

static oph_code sort_words(oph_call *call, const char *path, struct vocabulary *vocabulary) {
    struct entry *entries = vocabulary->entries;
    qsort(entries, (size_t)vocabulary->count, sizeof *entries, compare_words);
    for (int64_t i = 1; i < vocabulary->count; i++)
        if (compare_words(&entries[i - 1], &entries[i]) == 0)
            return oph_fail(call, OPH_BAD_FILE,
                            "%s: \"%.*s\" is on lines %" PRId64 " and %" PRId64 "; remove one",
                            path, (int)entries[i].word.length, entries[i].word.data,
                            entries[i - 1].id + 1, entries[i].id + 1);
    return OPH_OK;
}

static oph_code list_words(oph_call *call, const char *path, struct vocabulary *vocabulary) {
    oph_string text = {vocabulary->text, vocabulary->text_length};
    if (text.length >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0) /* a byte order mark */
        text = (oph_string){text.data + 3, text.length - 3};
    while (text.length > 0 && is_space(text.data[text.length - 1])) text.length--;
    for (oph_string rest = text; rest.length > 0; take_line(&rest)) vocabulary->count++;
    if (vocabulary->count == 0) return oph_fail(call, OPH_BAD_FILE, "%s has no words", path);

    vocabulary->entries = oph_allocate(call, (uint64_t)vocabulary->count * sizeof(struct entry));
    if (!vocabulary->entries) return OPH_OUT_OF_MEMORY;
    for (int64_t id = 0; id < vocabulary->count; id++) {
        oph_string line = take_line(&text);
        const oph_string word = take_word(&line);
        /* To skip an empty line or to count it would be a guess at every later id. */
        if (word.length == 0 || take_word(&line).length > 0)
            return oph_fail(call, OPH_BAD_FILE, "%s:%" PRId64 ": the line %s, but must be one word",
                            path, id + 1, word.length ? "has several words" : "is empty");
        vocabulary->entries[id] = (struct entry){word, id};
    }
    return sort_words(call, path, vocabulary);
}

/* Fills a zeroed vocabulary, whose members the caller frees whatever the outcome. */
static oph_code read_word_list(oph_call *call, const char *path, struct vocabulary *vocabulary) {
    const oph_code code = read_text(call, path, vocabulary);
    return code ? code : list_words(call, path, vocabulary);
}

#endif
