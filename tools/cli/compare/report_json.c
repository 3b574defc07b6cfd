/* A comparison as JSON. */
#include <inttypes.h>

#include "common/json_write.h"
#include "report.h"

/* Writes nothing for NULL. */
static void write_text_member(FILE *stream, const char *name, const char *text) {
    if (!text) return;
    (void)fprintf(stream, ", \"%s\": ", name);
    write_json_text(stream, text);
}

static void write_real_member(FILE *stream, const char *name, double number) {
    (void)fprintf(stream, ", \"%s\": ", name);
    write_json_element(stream, &(oph_tensor){.data = &number, .dtype = OPH_FLOAT64}, 0);
}

static void write_measurement(FILE *stream, const value_pair *pair) {
    const measurement *measured = &pair->measured;
    (void)fprintf(stream, ", \"elements\": %" PRId64 ", \"differing\": %" PRId64, measured->count,
                  measured->found.differing);
    write_real_member(stream, "share",
                      measured->count ? (double)measured->found.differing / (double)measured->count
                                      : 0);
    write_real_member(stream, "error", measured->found.worst);
    if (pair_has_step(pair)) (void)fprintf(stream, ", \"step\": %" PRId64, measured->first_step);
    if (!pair->worst[0]) return;
    (void)fputs(", \"index\": ", stream);
    write_worst_index(stream, pair);
    (void)fprintf(stream, ", \"value\": %s, \"reference\": %s", pair->worst[0], pair->worst[1]);
}

static void write_pair(FILE *stream, const value_pair *pair) {
    static const char *const copied[] = {"kind", "node", "domain", "op", "body", NULL};
    (void)fputs("{\"name\": ", stream);
    write_json_text(stream, pair->name);
    write_text_member(stream, "result", verdict_name(pair->verdict));
    for (const char *const *member = copied; *member; member++)
        write_text_member(stream, *member, entry_text(pair->origin, *member));
    write_text_member(stream, "type", pair->types[0]);
    write_text_member(stream, "reference_type", pair->types[1]);
    write_text_member(stream, "message",
                      pair->verdict == VERDICT_PICKLE
                          ? "compare it from Python, with ophost.crosstalk"
                          : pair->message);
    if (pair->is_measured) write_measurement(stream, pair);
    if (pair->verdict == VERDICT_TRANSPOSED) {
        (void)fputs(", \"axes\": ", stream);
        write_transpose_axes(stream, pair);
    }
    (void)fputc('}', stream);
}

void write_comparison_json(FILE *stream, const comparison *whole) {
    bool is_complete = !whole->folders[0].is_unfinished && !whole->folders[1].is_unfinished;
    (void)fprintf(stream,
                  "{\n  \"agree\": %s, \"complete\": %s, \"compared\": %" PRId64
                  ", \"differing\": %" PRId64,
                  comparison_agrees(whole) ? "true" : "false", is_complete ? "true" : "false",
                  whole->compared_count, whole->differing_count);
    write_real_member(stream, "rtol", whole->allowed.relative);
    write_real_member(stream, "atol", whole->allowed.absolute);
    (void)fputs(",\n  \"first_difference\": ", stream);
    if (whole->first_difference)
        write_pair(stream, whole->first_difference);
    else
        (void)fputs("null", stream);
    (void)fputs(",\n  \"values\": [", stream);
    for (int64_t i = 0; i < whole->pair_count; i++) {
        (void)fputs(i ? ",\n    " : "\n    ", stream);
        write_pair(stream, &whole->pairs[i]);
    }
    (void)fputs("\n  ]\n}\n", stream);
}
