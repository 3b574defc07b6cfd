/* `ophost compare`: finds the first value at which two runs part. */
#include <math.h>
#include <stdlib.h>

#include "../commands.h"
#include "common/whole_file.h"
#include "report.h"

/* Leaves `number` as it is if the option was not given. */
static bool read_tolerance(const arguments *given, const char *name, double *number, problem *why) {
    const char *text = option_text(given, name, 0);
    if (!text) return true;
    char *end = NULL;
    *number = strtod(text, &end);
    return (!*end && *number >= 0 && isfinite(*number)) ||
           problem_set(why, "--%s needs a number that is not negative, such as 1e-4, not \"%s\"",
                       name, text);
}

static bool save_page(const comparison *whole, const char *path, problem *why) {
    whole_file file = {0};
    bool saved = whole_file_open(&file, path, why) &&
                 write_comparison_page(file.stream, whole, why) && whole_file_commit(&file, why);
    whole_file_discard(&file);
    return saved;
}

static int compare(const arguments *given, problem *why) {
    const char *page = option_text(given, "html", 0);
    comparison whole = {.allowed = {1e-5, 1e-8, option_count(given, "equal-nan") > 0},
                        .wants_heat = page != NULL};
    if (!read_tolerance(given, "rtol", &whole.allowed.relative, why) ||
        !read_tolerance(given, "atol", &whole.allowed.absolute, why))
        return STATUS_USAGE;
    oph_host *host = NULL;
    bool done =
        open_host(given, 1, &host, why) && comparison_run(&whole, host, given->operands, why);
    if (done)
        (option_count(given, "json") ? write_comparison_json : write_comparison_table)(stdout,
                                                                                       &whole);
    bool agrees = done && (!page || save_page(&whole, page, why)) && comparison_agrees(&whole);
    comparison_release(&whole);
    oph_host_release(host);
    return agrees ? STATUS_SUCCESS : STATUS_FAILURE;
}

const command compare_command = {
    .name = "compare",
    .summary = "Find the first value at which two runs differ.",
    .details =
        "The folders come from \"ophost run --watch\" or ophost.crosstalk, or hold any .npy\n"
        "files. As in numpy.isclose, elements are close if\n\n"
        "  |value - reference| <= atol + rtol * |reference|\n\n"
        "The exit status is 1 if a value differs, or if nothing was compared.",
    .operands = {"DIR", "REFERENCE_DIR"},
    .options =
        {
            {"rtol", 0, false, "NUMBER", "the relative tolerance (default 1e-5)"},
            {"atol", 0, false, "NUMBER", "the absolute tolerance (default 1e-8)"},
            {"equal-nan", 0, false, NULL, "take NaN to equal NaN"},
            JSON_OPTION,
            {"html", 0, false, "FILE", "also write a page with a plot and heat maps"},
        },
    .run = compare,
};
