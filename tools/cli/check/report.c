/* Prints each verdict as it comes, and then the counts. */
#include "report.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "common/json_write.h"

static const struct {
    const char *text, *json, *tap;
} words[RESULT_COUNT] = {
    [RESULT_PASSED] = {"ok", "passed", "ok"},
    [RESULT_FAILED] = {"FAILED", "failed", "not ok"},
    [RESULT_NOT_CHECKED] = {"not checked", "not_checked", "ok"},
};

static int total(const struct report *report) {
    int sum = 0;
    for (int i = 0; i < RESULT_COUNT; i++) sum += report->counts[i];
    return sum;
}

void report_begin(const struct report *report, const char *plugin, uint64_t seed) {
    if (report->format != REPORT_JSON) return;
    printf("{\"plugin\": ");
    write_json_text(stdout, plugin);
    printf(", \"seed\": %" PRIu64 ", \"checks\": [", seed);
}

/* Messages come from plugins. None may start a line or steer a terminal, nor in TAP start a
 * directive. */
static void write_on_one_line(FILE *stream, const char *text, size_t length, bool is_tap) {
    for (size_t i = 0; i < length && text[i]; i++) {
        const bool is_hidden = (unsigned char)text[i] < ' ' || (text[i] == '#' && is_tap);
        (void)fputc(is_hidden ? ' ' : text[i], stream);
    }
}

static void write_lines(FILE *stream, const char *check, const struct verdict *verdict,
                        bool is_tap) {
    write_on_one_line(stream, verdict->subject, SIZE_MAX, is_tap);
    (void)fprintf(stream, " %s", check);
    if (verdict->detail[0])
        (void)fputs(is_tap && verdict->result == RESULT_NOT_CHECKED ? " # SKIP " : ": ", stream);
    write_on_one_line(stream, verdict->detail, SIZE_MAX, is_tap);
    (void)fputc('\n', stream);
    for (const char *line = verdict->notes; *line; line += *line == '\n') {
        const size_t length = strcspn(line, "\n");
        (void)fputs(is_tap ? "#   " : "    ", stream);
        write_on_one_line(stream, line, length, false);
        (void)fputc('\n', stream);
        line += length;
    }
}

void write_verdict(FILE *stream, const char *check, const struct verdict *verdict) {
    (void)fprintf(stream, "%-12s ", words[verdict->result].text);
    write_lines(stream, check, verdict, false);
}

static void print_json(const struct report *report, const char *check,
                       const struct verdict *verdict) {
    printf("%s\n  {\"subject\": ", total(report) > 1 ? "," : "");
    write_json_text(stdout, verdict->subject);
    printf(", \"check\": \"%s\", \"result\": \"%s\", \"message\": ", check,
           words[verdict->result].json);
    write_json_text(stdout, verdict->detail);
    printf(", \"notes\": ");
    write_json_text(stdout, verdict->notes);
    putchar('}');
}

static void erase_progress(struct report *report) {
    if (report->has_progress_line) (void)fputs("\r\033[K", stderr);
    report->has_progress_line = false;
}

void report_progress(struct report *report, const struct progress *progress, int64_t op,
                     int64_t op_count) {
    /* A line of JSON is not ended until the next begins. */
    if (!isatty(STDERR_FILENO) || !progress->check ||
        (report->format == REPORT_JSON && isatty(STDOUT_FILENO)))
        return;
    erase_progress(report);
    if (op_count) (void)fprintf(stderr, "[%" PRId64 "/%" PRId64 "] ", op + 1, op_count);
    write_on_one_line(stderr, progress->subject, 40, false);
    (void)fprintf(stderr, " %s ...", progress->check);
    report->has_progress_line = true;
}

void report_add(struct report *report, const char *check, const struct verdict *verdict) {
    erase_progress(report);
    report->counts[verdict->result]++;
    if (report->format == REPORT_JSON) print_json(report, check, verdict);
    if (report->format == REPORT_TEXT) write_verdict(stdout, check, verdict);
    if (report->format == REPORT_TAP) {
        printf("%s %d - ", words[verdict->result].tap, total(report));
        write_lines(stdout, check, verdict, true);
    }
    (void)fflush(stdout);
}

void report_end(struct report *report) {
    erase_progress(report);
    const int *counts = report->counts;
    if (report->format == REPORT_TAP) {
        printf("1..%d\n", total(report));
    } else if (report->format == REPORT_JSON) {
        printf("\n]");
        for (int i = 0; i < RESULT_COUNT; i++) printf(", \"%s\": %d", words[i].json, counts[i]);
        printf("}\n");
    } else {
        printf("%d passed, %d failed, %d not checked\n", counts[RESULT_PASSED],
               counts[RESULT_FAILED], counts[RESULT_NOT_CHECKED]);
    }
}
