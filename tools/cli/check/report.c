/* Prints each verdict as it comes, and then the counts. */
#include "report.h"

#include <inttypes.h>
#include <stdio.h>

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

/* Messages come from plugins. None may start a line, nor in TAP a directive. */
static void print_on_one_line(const struct report *report, const char *text) {
    for (; *text; text++) {
        bool hidden = (unsigned char)*text < ' ' || (*text == '#' && report->format == REPORT_TAP);
        putchar(hidden ? ' ' : *text);
    }
}

static void print_json(const struct report *report, const char *check,
                       const struct verdict *verdict) {
    printf("%s\n  {\"subject\": ", total(report) > 1 ? "," : "");
    write_json_text(stdout, verdict->subject);
    printf(", \"check\": \"%s\", \"result\": \"%s\", \"message\": ", check,
           words[verdict->result].json);
    write_json_text(stdout, verdict->detail);
    putchar('}');
}

void report_add(struct report *report, const char *check, const struct verdict *verdict) {
    report->counts[verdict->result]++;
    if (report->format == REPORT_JSON) {
        print_json(report, check, verdict);
        return;
    }
    bool tap = report->format == REPORT_TAP;
    if (tap)
        printf("%s %d - ", words[verdict->result].tap, total(report));
    else
        printf("%-12s ", words[verdict->result].text);
    print_on_one_line(report, verdict->subject);
    printf(" %s", check);
    if (verdict->detail[0])
        printf(tap && verdict->result == RESULT_NOT_CHECKED ? " # SKIP " : ": ");
    print_on_one_line(report, verdict->detail);
    putchar('\n');
    (void)fflush(stdout);
}

void report_end(const struct report *report) {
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
