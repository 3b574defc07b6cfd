/* The options that run plugins in worker processes. */
#include "common/isolation.h"

#include <uninstalled/host_private.h>

#include "common/number_option.h"
#include "common/whole_file.h"

bool isolation_read(const arguments *given, isolation_settings *out_settings, problem *why) {
    int64_t bytes = 0;
    const number_option limit = {"worker-memory-limit", "0",   NUMBER_BYTES, 0,
                                 INT64_C(1) << 50,      &bytes};
    if (!number_option_read(given, &limit, why)) return false;
    *out_settings = (isolation_settings){
        .is_on = option_count(given, "isolate") > 0,
        .worker = {.size = sizeof(oph_worker_options),
                   .memory_limit = (uint64_t)bytes,
                   .save_crashes = option_text(given, "save-crashes", 0)},
    };
    if (out_settings->is_on || !(bytes || out_settings->worker.save_crashes)) return true;
    return problem_set(why, "--%s needs --isolate", bytes ? limit.name : "save-crashes");
}

bool isolation_apply(const isolation_settings *settings, oph_host *host, problem *why) {
    if (!settings->is_on) return true;
    const char *folder = settings->worker.save_crashes;
    if (folder && !make_folders(folder, why)) return false;
    return succeeded(oph_host_isolate(host, &settings->worker), why);
}
