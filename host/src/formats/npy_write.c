/* Saving a tensor as a .npy file. */
#include <assert.h>
#include <inttypes.h>

#include "base/utf8.h"
#include "formats/npy.h"

/* Chooses U if every string is UTF-8 and S if not, and the width of the longest. */
static oph_error *measure_strings(const oph_tensor *tensor, char *out_letter, int64_t *out_width) {
    int64_t most_bytes = 1;
    int64_t most_characters = 1;
    bool is_unicode = true;
    for (int64_t i = 0, count = oph_count(tensor); i < count; i++) {
        oph_string string = oph_strings(tensor)[i];
        if (string.length && !string.data[string.length - 1])
            return error_new(OPH_UNSUPPORTED,
                             "string %" PRId64 " ends in a zero byte, which .npy takes as padding",
                             i);
        int64_t characters = utf8_count(string);
        is_unicode &= characters >= 0;
        if (string.length > most_bytes) most_bytes = string.length;
        if (characters > most_characters) most_characters = characters;
    }
    *out_letter = is_unicode ? 'U' : 'S';
    *out_width = is_unicode ? most_characters : most_bytes;
    return NULL;
}

static void write_string(struct output *output, oph_string string, char letter, int64_t width) {
    if (letter == 'S') {
        output_write(output, string.data, (uint64_t)string.length);
        output_write(output, NULL, (uint64_t)(width - string.length));
        return;
    }
    for (int64_t at = 0; at < string.length; width--) {
        uint32_t character = 0;
        at += utf8_decode(string.data + at, string.length - at, &character);
        output_write(output, &character, sizeof character);
    }
    assert(width >= 0);
    output_write(output, NULL, 4 * (uint64_t)width);
}

static oph_error *write_dense(struct output *output, const oph_tensor *tensor) {
    char letter = dtype_traits(tensor->dtype).npy_letter;
    int64_t width = oph_dtype_size(tensor->dtype);
    if (tensor->dtype == OPH_STRING) TRY(measure_strings(tensor, &letter, &width));
    npy_write_header(output, tensor, letter, width);
    if (tensor->dtype == OPH_STRING)
        for (int64_t i = 0, count = oph_count(tensor); i < count; i++)
            write_string(output, oph_strings(tensor)[i], letter, width);
    else
        output_write(output, tensor_start(tensor), (uint64_t)oph_bytes(tensor));
    TRY(output_finish(output));
    return output_publish(output);
}

static oph_error *save(oph_host *host, const oph_tensor *tensor, const char *path,
                       struct output *output) {
    size_t bytes = 0;
    TRY(tensor_check(tensor, &bytes));
    if (!dtype_traits(tensor->dtype).npy_letter)
        return error_new(OPH_INVALID_ARGUMENT, "a %s cannot be saved: .npy has no such type",
                         oph_dtype_name(tensor->dtype));
    TRY(output_open(host, path, output));
    if (tensor->dtype != OPH_STRING && tensor_is_dense(tensor)) return write_dense(output, tensor);
    oph_value *copy = NULL; /* which also checks each string */
    TRY(value_copy(host, tensor, &copy));
    NEED(arena_adopt(&output->arena, &copy->owner));
    return write_dense(output, &copy->tensor);
}

oph_error *oph_tensor_save(oph_host *host, const oph_tensor *tensor, const char *path) {
    REQUIRE(host);
    REQUIRE(tensor);
    REQUIRE(path);
    struct output output = {0};
    oph_error *error = save(host, tensor, path, &output);
    output_close(&output);
    return error ? error_prefix(error, "%s: ", path) : NULL;
}
