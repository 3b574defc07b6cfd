/* The log. */
#include "log.h"

#include <time.h>

#include "common/json_write.h"
#include "common/problem.h"

void log_from_host(void *user_data, int32_t level, const char *message) {
    (void)user_data;
    if (level == OPH_LOG_DEBUG) return;
    const char *label = level == OPH_LOG_INFO      ? "info"
                        : level == OPH_LOG_WARNING ? "warning"
                                                   : "error";
    struct timespec now;
    struct tm calendar;
    char date[32];
    clock_gettime(CLOCK_REALTIME, &now);
    (void)strftime(date, sizeof date, "%FT%T", gmtime_r(&now.tv_sec, &calendar));

    flockfile(stderr);
    (void)fprintf(stderr, "{\"time\": \"%s.%03ldZ\", \"level\": \"%s\", \"message\": ", date,
                  now.tv_nsec / 1000000, label);
    write_json_text(stderr, message);
    (void)fputs("}\n", stderr);
    funlockfile(stderr);
}

void log_event(int32_t level, const char *format, ...) {
    char message[2 * sizeof(problem)];
    va_list list;
    va_start(list, format);
    (void)vsnprintf(message, sizeof message, format, list);
    va_end(list);
    log_from_host(NULL, level, message);
}
