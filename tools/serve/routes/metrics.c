/* The metrics route, in Prometheus's text format, which wants each family's lines together. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <uninstalled/host_private.h>

#include "base/utf8.h"
#include "exchange.h"

static void write_family(FILE *stream, const char *name, const char *type, const char *help) {
    (void)fprintf(stream, "# HELP ophost_%s %s\n# TYPE ophost_%s %s\n", name, help, name, type);
}

static void write_gauge(FILE *stream, const char *name, const char *help, int64_t value) {
    write_family(stream, name, "gauge", help);
    (void)fprintf(stream, "ophost_%s %" PRId64 "\n", name, value);
}

/* A label is UTF-8, so any other byte becomes U+FFFD, and it has just three escapes. */
static void write_label(FILE *stream, const char *text) {
    (void)fputc('"', stream);
    for (const char *end = text + strlen(text); text < end;) {
        int length = utf8_decode(text, end - text, &(uint32_t){0});
        if (!length)
            (void)fputs("\xef\xbf\xbd", stream);
        else if (strchr("\"\\\n", *text))
            (void)fprintf(stream, "\\%c", *text == '\n' ? 'n' : *text);
        else
            (void)fwrite(text, 1, (size_t)length, stream);
        text += length ? length : 1;
    }
    (void)fputc('"', stream);
}

/* Leaves the braces open for more labels. */
static void start_line(FILE *stream, const char *name, const served_model *model) {
    (void)fprintf(stream, "ophost_%s{model=", name);
    write_label(stream, model_name(model));
}

static void write_line(FILE *stream, const char *name, const served_model *model, int64_t value) {
    start_line(stream, name, model);
    (void)fprintf(stream, "} %" PRId64 "\n", value);
}

/* ---- Families with lines for each model ---- */

static void write_requests(FILE *stream, const char *name, served_model *model) {
    int64_t total = 0;
    for (int i = 0; i < LATENCY_BUCKETS; i++) total += model_traffic_of(model)->latencies[i];
    write_line(stream, name, model, total);
}

static void write_errors(FILE *stream, const char *name, served_model *model) {
    write_line(stream, name, model, model_traffic_of(model)->errors);
}

static void write_waiting(FILE *stream, const char *name, served_model *model) {
    write_line(stream, name, model, model_traffic_of(model)->waiting);
}

static void write_running(FILE *stream, const char *name, served_model *model) {
    write_line(stream, name, model, model_traffic_of(model)->running);
}

static void write_sequences(FILE *stream, const char *name, served_model *model) {
    write_line(stream, name, model, model_sequences(model)->count);
}

static void write_latencies(FILE *stream, const char *name, served_model *model) {
    const model_traffic *traffic = model_traffic_of(model);
    char part[64];
    int64_t total = 0;
    (void)snprintf(part, sizeof part, "%s_bucket", name);
    for (int i = 0; i < LATENCY_BUCKETS; i++) {
        total += traffic->latencies[i];
        start_line(stream, part, model);
        if (isinf(latency_bounds[i]))
            (void)fprintf(stream, ",le=\"+Inf\"} %" PRId64 "\n", total);
        else
            (void)fprintf(stream, ",le=\"%g\"} %" PRId64 "\n", latency_bounds[i], total);
    }
    (void)snprintf(part, sizeof part, "%s_sum", name);
    start_line(stream, part, model);
    (void)fprintf(stream, "} %.9f\n", (double)traffic->nanoseconds / 1e9);
    (void)snprintf(part, sizeof part, "%s_count", name);
    write_line(stream, part, model, total);
}

static void write_generations(FILE *stream, const char *name, served_model *model) {
    problem reason;
    version_list versions = model_versions(model, &reason);
    for (int i = 0; i < versions.count; i++) {
        const oph_graph_info *info = oph_session_describe(versions.items[i]->session);
        for (int64_t j = 0; j < info->library_count; j++) {
            const oph_library_info *library = oph_library_describe(info->libraries[j]);
            start_line(stream, name, model);
            (void)fprintf(stream, ",version=\"%s\",plugin=", versions.items[i]->number);
            write_label(stream, basename(library->path));
            (void)fprintf(stream, "} %" PRId64 "\n", library->generation);
        }
    }
    versions_release(&versions);
}

static const struct {
    const char *name, *type, *help;
    void (*write)(FILE *stream, const char *name, served_model *model);
} model_families[] = {
    {"inference_requests_total", "counter", "Inference requests.", write_requests},
    {"inference_errors_total", "counter", "Inference requests that failed.", write_errors},
    {"inference_duration_seconds", "histogram", "From a whole request to its answer.",
     write_latencies},
    {"queued_requests", "gauge", "Requests that wait for a turn.", write_waiting},
    {"running_requests", "gauge", "Requests that have a turn.", write_running},
    {"open_sequences", "gauge", "Sequences that have started and not ended.", write_sequences},
    {"plugin_generation", "gauge", "The generation of a plugin in use.", write_generations},
};

/* ---- Families with a line for each worker or plugin ---- */

static void write_plugin_line(FILE *stream, const char *name, const char *plugin, int64_t value) {
    (void)fprintf(stream, "ophost_%s{plugin=", name);
    write_label(stream, plugin);
    (void)fprintf(stream, "} %" PRId64 "\n", value);
}

static void write_restarts(void *stream, const worker_totals *worker) {
    write_plugin_line(stream, "worker_restarts_total", worker->name, worker->restart_count);
}

static void write_memory(void *stream, const worker_totals *worker) {
    write_plugin_line(stream, "worker_memory_bytes", worker->name, worker->resident_bytes);
}

static void write_workers(FILE *stream, worker_table *workers) {
    write_family(stream, "worker_restarts_total", "counter", "Starts of a worker after a death.");
    workers_visit(workers, write_restarts, stream);
    write_family(stream, "worker_memory_bytes", "gauge", "The resident memory of a worker.");
    workers_visit(workers, write_memory, stream);
}

/* The generations of a plugin are added up under the name of its file. */
typedef struct plugin_total {
    struct plugin_total *next;
    int64_t bytes;
    char name[];
} plugin_total;

/* A lack of memory costs a line. */
static void add_plugin(void *totals, const oph_library_info *plugin, uint64_t bytes) {
    const char *name = basename(plugin->path);
    plugin_total **total = totals;
    while (*total && strcmp((*total)->name, name) != 0) total = &(*total)->next;
    if (!*total && (*total = calloc(1, sizeof **total + strlen(name) + 1)))
        memcpy((*total)->name, name, strlen(name) + 1);
    if (*total) (*total)->bytes += (int64_t)bytes;
}

static void write_plugins(FILE *stream, oph_host *host) {
    const char *family = "plugin_allocated_bytes";
    write_family(stream, family, "gauge", "The memory that a plugin holds through oph_allocate.");
    plugin_total *totals = NULL;
    oph_host_measure_plugins(host, add_plugin, &totals);
    for (plugin_total *next = NULL; totals; totals = next) {
        next = totals->next;
        write_plugin_line(stream, family, totals->name, totals->bytes);
        free(totals);
    }
}

/* ---- Families of the whole server ---- */

static void write_counts(FILE *stream, const http_counts *counts) {
    write_gauge(stream, "open_connections", "Open connections.", counts->connections);
    write_family(stream, "http_responses_total", "counter", "Responses on all routes.");
    for (int status = 0; status < HTTP_STATUS_END; status++) {
        int64_t count = counts->replies[status];
        if (count)
            (void)fprintf(stream, "ophost_http_responses_total{code=\"%d\"} %" PRId64 "\n", status,
                          count);
    }
}

/* The system gives kilobytes. Without /proc, those lines are left out. */
static void write_process_memory(FILE *stream) {
    FILE *status = fopen("/proc/self/status", "re");
    if (!status) return;
    for (char line[256]; fgets(line, sizeof line, status);) {
        const char *number = strchr(line, ':');
        if (strncmp(line, "VmRSS:", strlen("VmRSS:")) == 0)
            write_gauge(stream, "process_resident_memory_bytes", "The server's resident memory.",
                        strtoll(number + 1, NULL, 10) * 1024);
        else if (strncmp(line, "VmHWM:", strlen("VmHWM:")) == 0)
            write_gauge(stream, "process_peak_memory_bytes", "The most that it has been.",
                        strtoll(number + 1, NULL, 10) * 1024);
    }
    (void)fclose(status);
}

static void write_ledger(FILE *stream, const oph_ledger_info *ledger) {
    int64_t bytes = 0;
    for (int64_t i = 0; i < ledger->resource_count; i++)
        bytes += (int64_t)ledger->resources[i]->bytes;
    write_gauge(stream, "live_resources", "Live resources.", ledger->resource_count);
    write_gauge(stream, "live_resource_bytes", "The memory that they hold.", bytes);
    write_gauge(stream, "live_sessions", "Sessions, replaced ones included.",
                ledger->session_count);
    write_gauge(stream, "live_plugin_generations", "Generations of plugins, likewise.",
                ledger->library_count);
}

http_status handle_metrics(http_exchange *exchange) {
    FILE *stream = exchange->reply;
    oph_ledger *ledger = NULL;
    oph_host *host = repository_host(exchange->repository);
    /* A stuck run may hold a resource, for which the ledger would wait for good. */
    if (!repository_count_stuck_runs(exchange->repository)) {
        if (!succeeded(oph_ledger_create(host, &ledger), &exchange->why)) return HTTP_UNAVAILABLE;
        write_ledger(stream, oph_ledger_describe(ledger));
        oph_ledger_release(ledger);
    }
    write_workers(stream, repository_workers(exchange->repository));
    write_plugins(stream, host);
    write_counts(stream, exchange->counts);
    write_process_memory(stream);
    write_gauge(stream, "request_memory_bytes", "What requests hold of their budget.",
                (int64_t)exchange->account.budget->used);
    for (size_t i = 0; i < sizeof model_families / sizeof *model_families; i++) {
        write_family(stream, model_families[i].name, model_families[i].type,
                     model_families[i].help);
        for (served_model *model = NULL; (model = repository_next(exchange->repository, model));)
            model_families[i].write(stream, model_families[i].name, model);
    }
    return HTTP_OK;
}
