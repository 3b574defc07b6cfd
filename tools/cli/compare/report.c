/* A comparison in words. */
#include "report.h"

#include <inttypes.h>
#include <string.h>

enum { WIDEST_COLUMN = 60 };

void write_worst_index(FILE *stream, const value_pair *pair) {
    (void)fputc('[', stream);
    for (int32_t i = 0; i < pair->rank; i++)
        (void)fprintf(stream, "%s%" PRId64, i ? ", " : "", pair->measured.worst_index[i]);
    (void)fputc(']', stream);
}

void write_transpose_axes(FILE *stream, const value_pair *pair) {
    for (int32_t i = 0; i < pair->rank; i++)
        (void)fprintf(stream, "%s%d", i ? ", " : "[", pair->axes[i]);
    (void)fputc(']', stream);
}

void write_pair_origin(FILE *stream, const value_pair *pair) {
    const char *kind = entry_text(pair->origin, "kind");
    const char *node = entry_text(pair->origin, "node");
    const char *domain = entry_text(pair->origin, "domain");
    const char *op = entry_text(pair->origin, "op");
    if (!kind) return;
    if (strcmp(kind, "computed") == 0)
        (void)fputs(node ? "made by " : kind, stream);
    else
        (void)fprintf(stream, "%s %s%s", *kind == 'i' ? "an" : "a", kind,
                      node ? " first read by " : "");
    if (node) (void)fprintf(stream, "node \"%s\"", node);
    if (node && op)
        (void)fprintf(stream, " (%s%s%s)", domain ? domain : "", domain && *domain ? "." : "", op);
}

void write_pair_finding(FILE *stream, const value_pair *pair) {
    const measurement *measured = &pair->measured;
    (void)fputs(verdict_name(pair->verdict), stream);
    if (pair->message) {
        (void)fprintf(stream, ": %s", pair->message);
        return;
    }
    if (pair->types[0] && strcmp(pair->types[0], pair->types[1]) != 0)
        (void)fprintf(stream, ": %s against %s", pair->types[0], pair->types[1]);
    if (pair->verdict == VERDICT_TRANSPOSED) {
        (void)fputs("; it is the transpose of the reference, with axes ", stream);
        write_transpose_axes(stream, pair);
    } else if (measured->found.differing) {
        (void)fprintf(stream, "%s %" PRId64 " of %" PRId64 " element%s (%.3g%%)",
                      pair->verdict == VERDICT_DIFFERS ? " in" : ", and so do",
                      measured->found.differing, measured->count, measured->count == 1 ? "" : "s",
                      100 * (double)measured->found.differing / (double)measured->count);
        if (pair_has_step(pair))
            (void)fprintf(stream, ", from step %" PRId64, measured->first_step);
    }
}

void write_pair_worst(FILE *stream, const value_pair *pair) {
    if (!pair->is_measured || !pair->worst[0]) return;
    (void)fputs("worst at ", stream);
    write_worst_index(stream, pair);
    (void)fprintf(stream, ": %s against the reference's %s", pair->worst[0], pair->worst[1]);
}

static void write_first_difference(FILE *stream, const value_pair *pair) {
    (void)fprintf(stream, "First difference: \"%s\"%s", pair->name,
                  entry_text(pair->origin, "kind") ? ", " : "");
    write_pair_origin(stream, pair);
    (void)fputs("\n  ", stream);
    write_pair_finding(stream, pair);
    if (pair->worst[0]) (void)fputs("\n  ", stream);
    write_pair_worst(stream, pair);
    (void)fputc('\n', stream);
}

static void write_folder_notes(FILE *stream, const value_folder *folder) {
    size_t unlisted = folder->file_count - folder->value_count, first = 0;
    while (unlisted && folder->files[first].name) first++;
    if (folder->is_unfinished)
        (void)fprintf(stream, "The run that wrote %s did not finish.\n", folder->path);
    if (unlisted)
        (void)fprintf(stream, "Left out, since %s/watch.json does not list %s: %s", folder->path,
                      unlisted == 1 ? "it" : "them", folder->files[first].file);
    if (unlisted > 1) (void)fprintf(stream, " and %zu more", unlisted - 1);
    if (unlisted) (void)fputc('\n', stream);
}

void write_comparison_summary(FILE *stream, const comparison *whole) {
    if (whole->first_difference) write_first_difference(stream, whole->first_difference);
    if (whole->compared_count)
        (void)fprintf(stream,
                      "Compared %" PRId64 " value%s (rtol %g, atol %g): %" PRId64 " close, %" PRId64
                      " different.\n",
                      whole->compared_count, whole->compared_count == 1 ? "" : "s",
                      whole->allowed.relative, whole->allowed.absolute,
                      whole->verdict_counts[VERDICT_CLOSE], whole->differing_count);
    else
        (void)fputs("Nothing was compared: no value has a readable .npy file in both folders.\n",
                    stream);
    bool has_rest = false;
    for (verdict which = VERDICT_CLOSE + 1; which < VERDICT_COUNT; which++) {
        if (!whole->verdict_counts[which]) continue;
        (void)fprintf(stream, "%s%" PRId64 " %s",
                      has_rest ? ", " : "Not compared: ", whole->verdict_counts[which],
                      which == VERDICT_PICKLE ? "pickled" : verdict_name(which));
        has_rest = true;
    }
    if (has_rest) (void)fputs(".\n", stream);
    if (whole->verdict_counts[VERDICT_PICKLE])
        (void)fputs("Compare .pkl files from Python, with ophost.crosstalk.\n", stream);
    if (whole->differing_count > 1 && !whole->folders[0].index && !whole->folders[1].index)
        (void)fprintf(stream, "The order is that in which the files of %s were written.\n",
                      whole->folders[0].path);
    for (int side = 0; side < 2; side++) write_folder_notes(stream, &whole->folders[side]);
}

/* ---- The table ---- */

enum { TEXT_COLUMNS = 3 };

static const char *cell_text(const value_pair *pair, int column) {
    const char *op = entry_text(pair->origin, "op");
    const char *kind = entry_text(pair->origin, "kind");
    const char *cells[TEXT_COLUMNS] = {
        pair->name, kind && strcmp(kind, "computed") != 0 ? kind : op, pair->types[0]};
    return cells[column] ? cells[column] : "-";
}

void write_comparison_table(FILE *stream, const comparison *whole) {
    static const char *const titles[TEXT_COLUMNS] = {"value", "op", "type"};
    const value_pair *end = whole->pairs + whole->pair_count;
    int widths[TEXT_COLUMNS];
    for (int column = 0; column < TEXT_COLUMNS; column++) {
        widths[column] = (int)strlen(titles[column]);
        for (const value_pair *pair = whole->pairs; pair < end; pair++) {
            int width = (int)strnlen(cell_text(pair, column), WIDEST_COLUMN);
            if (width > widths[column]) widths[column] = width;
        }
        if (whole->pair_count) (void)fprintf(stream, "%-*s  ", widths[column], titles[column]);
    }
    if (whole->pair_count) (void)fputs("    error  result\n", stream);
    for (const value_pair *pair = whole->pairs; pair < end; pair++) {
        for (int column = 0; column < TEXT_COLUMNS; column++)
            (void)fprintf(stream, "%-*s  ", widths[column], cell_text(pair, column));
        if (pair->is_measured)
            (void)fprintf(stream, "%9.3g  ", pair->measured.found.worst);
        else
            (void)fprintf(stream, "%9s  ", "-");
        write_pair_finding(stream, pair);
        (void)fputs(pair + 1 < end ? "\n" : "\n\n", stream);
    }
    write_comparison_summary(stream, whole);
}
