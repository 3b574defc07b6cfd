/* The report of `ophost bench`, for people and as JSON. */
#include "bench_report.h"

#include <inttypes.h>

#include "common/json_print.h"

/* ---- For people ---- */

/* To three digits, in the unit that suits it. */
static void print_time(const char *before, double seconds) {
    static const char *const units[] = {"s", "ms", "us", "ns"};
    int unit = 0;
    for (; unit < 3 && seconds < 1; unit++) seconds *= 1000;
    printf("%s%.*f %s", before, seconds < 10 ? 2 : seconds < 100 ? 1 : 0, seconds, units[unit]);
}

static void print_build(const build_result *build) {
    const spread *seconds = &build->warm->seconds;
    print_time("median     ", seconds->median);
    printf(" a run, in %" PRId64 " warm run%s\n", build->warm->runs,
           build->warm->runs == 1 ? "" : "s");
    print_time("spread     ", seconds->low);
    print_time(" to ", seconds->high);
    print_time(" (10% to 90%); fastest ", seconds->least);
    print_time(", slowest ", seconds->most);
    print_time("\nfirst run  ", build->first_seconds);
    puts("\n");
    if (build->ops.count)
        op_times_print(&build->ops, stdout);
    else
        puts("No op ran: the outputs are inputs, or were computed when the session was created.");
}

static const char *verdict(spread ratio) {
    if (ratio.high < 1) return "B is faster";
    return ratio.low > 1 ? "B is slower" : "no clear difference";
}

void bench_report_print(const bench_report *report) {
    if (report->build_count == 1) {
        print_build(&report->builds[0]);
        return;
    }
    for (int i = 0; i < 2; i++) {
        const char *plugin = report->builds[i].plugin;
        printf("%c: %s\n", "AB"[i], plugin ? plugin : "without the plugin");
        print_build(&report->builds[i]);
        putchar('\n');
    }
    const timing *first = report->builds[0].warm;
    const spread ratio = timing_ratio(first, report->builds[1].warm);
    printf("B takes %.3g times as long as A, and from %.3g to %.3g (10%% to 90%% of turns): %s\n",
           ratio.median, ratio.low, ratio.high,
           first->turn_count < MIN_TURNS ? "too few runs to tell" : verdict(ratio));
    if (report->differing_output)
        printf("Their output \"%s\" differs; --watch and \"ophost compare\" show by how much.\n",
               report->differing_output);
}

/* ---- As JSON ---- */

static void print_spread_json(json_printer *out, const char *name, spread numbers) {
    json_print_open(out, name, '{');
    json_print_number(out, "min", numbers.least);
    json_print_number(out, "p10", numbers.low);
    json_print_number(out, "median", numbers.median);
    json_print_number(out, "p90", numbers.high);
    json_print_number(out, "max", numbers.most);
    json_print_close(out, '}');
}

static void print_build_members(json_printer *out, const build_result *build) {
    json_print_integer(out, "runs", build->warm->runs);
    print_spread_json(out, "seconds", build->warm->seconds);
    json_print_number(out, "first_seconds", build->first_seconds);
    json_print_open(out, "ops", '[');
    for (size_t i = 0; i < build->ops.count; i++) {
        const op_time *row = &build->ops.rows[i];
        json_print_open(out, NULL, '{');
        json_print_text(out, "op", row->name);
        json_print_integer(out, "calls", row->calls);
        json_print_number(out, "seconds", (double)row->nanoseconds / 1e9);
        json_print_close(out, '}');
    }
    json_print_close(out, ']');
}

void bench_report_print_json(const bench_report *report) {
    json_printer out = {.stream = stdout};
    json_print_open(&out, NULL, '{');
    print_build_members(&out, &report->builds[0]);
    if (report->build_count == 2) {
        json_print_open(&out, "against", '{');
        print_build_members(&out, &report->builds[1]);
        print_spread_json(&out, "ratio",
                          timing_ratio(report->builds[0].warm, report->builds[1].warm));
        json_print_text(&out, "differing_output", report->differing_output);
        json_print_close(&out, '}');
    }
    json_print_close(&out, '}');
}
