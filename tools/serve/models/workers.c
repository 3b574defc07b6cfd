/* The workers of isolated plugins. */
#include "workers.h"

#include <stdlib.h>
#include <string.h>

/* A worker is reached through one of its libraries, which also keeps it alive. */
struct worker {
    struct worker *next;
    int64_t id;
    oph_library *library;
    bool is_kept; /* since the last sweep */
};

struct worker_group {
    struct worker_group *next;
    struct worker *first;
    int64_t past_restart_count; /* of the workers that have been swept */
    char name[];
};

static oph_worker_info describe(const oph_library *library) {
    oph_worker_info info = {.size = sizeof info};
    oph_library_describe_worker(library, &info);
    return info;
}

/* NULL if memory ran out, which costs a line of the metrics. */
static struct worker *find_or_add(worker_table *table, const oph_worker_info *info) {
    struct worker_group **group = &table->first;
    while (*group && strcmp((*group)->name, info->name) != 0) group = &(*group)->next;
    size_t name_bytes = strlen(info->name) + 1;
    if (!*group && (*group = calloc(1, sizeof **group + name_bytes)))
        memcpy((*group)->name, info->name, name_bytes);
    if (!*group) return NULL;
    struct worker **worker = &(*group)->first;
    while (*worker && (*worker)->id != info->id) worker = &(*worker)->next;
    if (!*worker && (*worker = calloc(1, sizeof **worker))) (*worker)->id = info->id;
    return *worker;
}

/* Libraries are released with no lock held, since that may wait for a worker. */
void workers_keep(worker_table *table, oph_library *library) {
    oph_worker_info info = {.size = sizeof info};
    if (!oph_library_describe_worker(library, &info)) return;
    oph_library *replaced = NULL;
    pthread_mutex_lock(&table->lock);
    struct worker *worker = find_or_add(table, &info);
    if (worker) {
        replaced = worker->library;
        oph_library_retain(worker->library = library);
        worker->is_kept = true;
    }
    pthread_mutex_unlock(&table->lock);
    oph_library_release(replaced);
}

void workers_sweep(worker_table *table) {
    struct worker *swept = NULL;
    pthread_mutex_lock(&table->lock);
    for (struct worker_group *group = table->first; group; group = group->next) {
        for (struct worker **link = &group->first, *worker; (worker = *link);) {
            if (worker->is_kept) {
                worker->is_kept = false;
                link = &worker->next;
                continue;
            }
            group->past_restart_count += describe(worker->library).restart_count;
            *link = worker->next;
            worker->next = swept;
            swept = worker;
        }
    }
    pthread_mutex_unlock(&table->lock);
    for (struct worker *next; swept; swept = next) {
        next = swept->next;
        oph_library_release(swept->library);
        free(swept);
    }
}

void workers_visit(worker_table *table, void (*visit)(void *context, const worker_totals *totals),
                   void *context) {
    pthread_mutex_lock(&table->lock);
    for (const struct worker_group *group = table->first; group; group = group->next) {
        worker_totals totals = {group->name, group->past_restart_count, 0};
        for (const struct worker *worker = group->first; worker; worker = worker->next) {
            oph_worker_info info = describe(worker->library);
            totals.restart_count += info.restart_count;
            totals.resident_bytes += (int64_t)info.resident_bytes;
        }
        visit(context, &totals);
    }
    pthread_mutex_unlock(&table->lock);
}

void workers_release(worker_table *table) {
    workers_sweep(table);
    for (struct worker_group *group; (group = table->first);) {
        table->first = group->next;
        free(group);
    }
    pthread_mutex_destroy(&table->lock);
}
