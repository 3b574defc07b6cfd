/* The steps of the model-based test, and what each does to the model. */
#include "model.h"

#include <signal.h>
#include <unistd.h>

enum { MOST_CELLS = MOST_ENTRIES + 2 * SLOTS };

#define EXPECT(actor, condition)                                                                   \
    require(condition, "seed %" PRIu64 ", %s, step %" PRId64 ": expected %s", (actor)->seed,       \
            (actor)->domain, (actor)->step, #condition)

uint64_t next_random(uint64_t *state) {
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return *state >> 33;
}

static int pick(struct actor *actor, int count) {
    return (int)(next_random(&actor->random) % (uint64_t)count);
}

static void expect_error(const struct actor *actor, oph_error *error, oph_code code) {
    require(oph_error_code(error) == code, "seed %" PRIu64 ", %s, step %" PRId64 ": \"%s\", not %s",
            actor->seed, actor->domain, actor->step, oph_error_message(error), oph_code_name(code));
    oph_error_release(error);
}

/* ---- What is alive ---- */

bool actor_uses_host(const struct actor *actor, int64_t host) {
    if (actor->host && host == actor->host_number) return true;
    for (int i = 0; i < SLOTS; i++)
        if (actor->sessions[i].real && actor->sessions[i].code.host == host) return true;
    return false;
}

struct cells {
    struct cell items[MOST_CELLS];
    int count;
};

static void reach(struct cells *cells, struct cell cell) {
    for (int i = 0; i < cells->count; i++)
        if (cells->items[i].maker.number == cell.maker.number && cells->items[i].id == cell.id)
            return;
    if (cell.id) cells->items[cells->count++] = cell;
}

/* A session of a closed host can fill a container again, which then lasts until that host's last
 * session goes. When that is another actor's, this one cannot know: those entries are doubtful. */
static void reach_cells(const struct actor *actor, bool with_doubtful, struct cells *cells) {
    cells->count = 0;
    for (int i = 0; i < SLOTS; i++) {
        reach(cells, actor->sessions[i].own);
        reach(cells, actor->handles[i].cell);
    }
    for (int i = 0; i < actor->entry_count; i++)
        if (with_doubtful || actor_uses_host(actor, actor->entries[i].cell.maker.host))
            reach(cells, actor->entries[i].cell);
}

/* These two leave out what has gone with a worker. */
static int count_instances(const struct actor *actor, bool with_doubtful) {
    struct cells cells;
    reach_cells(actor, with_doubtful, &cells);
    int count = 0;
    for (int i = 0; i < cells.count; i++) count += !actor->instances[cells.items[i].id].is_gone;
    return count;
}

static int count_states(const struct actor *actor) {
    int count = 0;
    for (int i = 0; i < SLOTS; i++)
        count += actor->sessions[i].real && !actor->sessions[i].is_state_gone;
    return count;
}

void actor_verify(const struct actor *actor) {
    EXPECT(actor, actor->live_cells >= count_instances(actor, false) &&
                      actor->live_cells <= count_instances(actor, true));
    EXPECT(actor, actor->live_states == count_states(actor));
}

oph_ledger_info actor_expected_counts(const struct actor *actor) {
    oph_ledger_info counts = {0};
    struct cells cells, code; /* a generation is listed as its first cell */
    reach_cells(actor, true, &cells);
    code.count = 0;
    reach(&code, (struct cell){actor->current, 1});
    for (int i = 0; i < cells.count; i++) {
        counts.resource_count += cells.items[i].maker.host == actor->host_number;
        reach(&code, (struct cell){cells.items[i].maker, 1});
    }
    for (int i = 0; i < SLOTS; i++) {
        counts.session_count += actor->sessions[i].code.host == actor->host_number;
        reach(&code, (struct cell){actor->sessions[i].code, 1});
        reach(&code, (struct cell){actor->libraries[i].generation, 1});
    }
    for (int i = 0; i < code.count; i++)
        counts.library_count += code.items[i].maker.host == actor->host_number;
    counts.state_count = counts.session_count;
    return counts;
}

/* ---- Cells and containers ---- */

static void make_instance(struct actor *actor, struct cell cell, bool is_loaded) {
    actor->instances[cell.id] = (struct instance){
        cell.maker.host, ++actor->generations[cell.maker.number].last_serial, is_loaded, false};
}

static struct cell new_cell(struct actor *actor, struct generation maker, bool is_loaded) {
    struct cell cell = {maker, ++actor->instance_count};
    EXPECT(actor, cell.id < MOST_INSTANCES);
    make_instance(actor, cell, is_loaded);
    return cell;
}

static struct cell shared_cell(struct actor *actor, const struct held_session *session) {
    for (int i = 0; i < actor->entry_count; i++) {
        const struct entry *entry = &actor->entries[i];
        if (entry->container == session->plot.container && entry->name == session->plot.name &&
            entry->cell.maker.host == session->code.host &&
            entry->cell.maker.layout == session->code.layout)
            return entry->cell;
    }
    EXPECT(actor, actor->entry_count < MOST_ENTRIES);
    struct entry *entry = &actor->entries[actor->entry_count++];
    *entry = (struct entry){session->plot.container, session->plot.name,
                            new_cell(actor, session->code, true)};
    return entry->cell;
}

void actor_forget_entries(struct actor *actor, int64_t host, int container) {
    for (int i = actor->entry_count - 1; i >= 0; i--)
        if (actor->entries[i].cell.maker.host == host &&
            (container < 0 || actor->entries[i].container == container))
            actor->entries[i] = actor->entries[--actor->entry_count];
}

struct container_name {
    char text[24];
};

static struct container_name name_container(const struct actor *actor, int container) {
    struct container_name name;
    (void)snprintf(name.text, sizeof name.text, "%s-%d", actor->domain, container);
    return name;
}

/* ---- Steps. Each works on one slot, and does nothing where it makes no sense. ---- */

static void release_library(struct actor *actor, int slot) {
    oph_library_release(actor->libraries[slot].real);
    actor->libraries[slot] = (struct held_library){0};
}

static void release_graph(struct actor *actor, int slot) {
    oph_graph_release(actor->graphs[slot].real);
    actor->graphs[slot] = (struct held_graph){0};
}

static void release_session(struct actor *actor, int slot) {
    oph_session_release(actor->sessions[slot].real);
    actor->sessions[slot] = (struct held_session){0};
}

static void release_handle(struct actor *actor, int slot) {
    oph_value_release(actor->handles[slot].real);
    actor->handles[slot] = (struct held_handle){0};
}

/* A load, or a reload if the plugin is in. */
static void load(struct actor *actor, int slot) {
    if (!actor->host) return;
    struct generation next = {++actor->generation_count, 1 + !pick(actor, 4), actor->host_number};
    EXPECT(actor, next.number < MOST_GENERATIONS);
    actor->generations[next.number].host = next.host;
    actor->proven_host = 0;
    release_library(actor, slot);
    require_ok(cells_load(actor->host, actor->domain, next.number, next.layout,
                          &actor->libraries[slot].real));
    actor->current = actor->libraries[slot].generation = next;
}

static void load_if_absent(struct actor *actor, int slot) {
    if (!actor->current.number) load(actor, slot);
}

static void load_broken_build(struct actor *actor, int slot) {
    if (!actor->host) return;
    cells_write(actor->domain, -1, 1, slot % 2 ? 3000 : 0);
    expect_error(actor, oph_host_load_plugin(actor->host, cells_path(actor->domain).text, NULL),
                 slot % 2 ? OPH_BAD_FILE : OPH_INVALID_ARGUMENT);
}

static void unload(struct actor *actor, int slot) {
    const struct held_library *library = &actor->libraries[slot];
    if (!actor->host || !library->real) return;
    expect_error(actor, oph_host_unload_plugin(actor->host, library->real),
                 library->generation.host == actor->host_number ? OPH_OK : OPH_INVALID_ARGUMENT);
    if (library->generation.number == actor->current.number)
        actor->current = (struct generation){0};
}

static void parse(struct actor *actor, int slot) {
    if (!actor->host) return;
    release_graph(actor, slot);
    struct held_graph *graph = &actor->graphs[slot];
    graph->host = actor->host_number;
    graph->plot.source = pick(actor, SOURCE_COUNT);
    graph->plot.container = pick(actor, 2);
    graph->plot.name = pick(actor, 2);
    require_ok(cells_parse(actor->host, actor->domain, graph->plot.source,
                           name_container(actor, graph->plot.container).text,
                           graph->plot.name ? "b" : "a", &graph->real));
}

static void create_session(struct actor *actor, int slot) {
    const struct held_graph *graph = &actor->graphs[pick(actor, SLOTS)];
    if (!graph->real) return;
    oph_session *real = NULL;
    oph_error *error = oph_session_create(graph->real, NULL, &real);
    EXPECT(actor, !error == (graph->host == actor->current.host));
    oph_error_release(error);
    if (!real) return;
    release_session(actor, slot);
    struct held_session *session = &actor->sessions[slot];
    *session = (struct held_session){real, graph->plot, .code = actor->current};
    if (graph->plot.source == SOURCE_PRIVATE) session->own = new_cell(actor, session->code, true);
    if (graph->plot.source == SOURCE_SHARED) shared_cell(actor, session);
}

/* What Read does with a cell that it can take, when a worker may have died since either was made.
 */
static oph_code start_reading(struct actor *actor, struct held_session *session, struct cell cell) {
    if (session->is_state_gone && session->has_run) return OPH_STATE_LOST;
    session->is_state_gone = false;
    const struct instance *instance = &actor->instances[cell.id];
    if (instance->is_gone && !instance->is_loaded) return OPH_STATE_LOST;
    if (instance->is_gone) make_instance(actor, cell, true);
    session->has_run = true;
    actor->proven_host = session->code.host;
    return OPH_OK;
}

/* Runs a session, and in one case of two keeps the handle that it gives. */
static void run(struct actor *actor, int slot) {
    struct held_session *session = &actor->sessions[slot];
    const struct held_handle *input = &actor->handles[pick(actor, SLOTS)];
    enum source source = session->plot.source;
    if (!session->real || (source == SOURCE_INPUT && !input->real)) return;
    struct held_handle output = {.cell = source == SOURCE_PRIVATE  ? session->own
                                         : source == SOURCE_SHARED ? shared_cell(actor, session)
                                         : source == SOURCE_FRESH
                                             ? new_cell(actor, session->code, false)
                                             : input->cell};
    struct generation maker = output.cell.maker;
    bool fits = maker.host == session->code.host && maker.layout == session->code.layout;
    oph_code outcome = fits ? start_reading(actor, session, output.cell) : OPH_INVALID_ARGUMENT;
    struct reading reading = {0};
    expect_error(actor,
                 cells_run(session->real, source == SOURCE_INPUT ? input->real : NULL, &reading,
                           pick(actor, 2) ? &output.real : NULL),
                 outcome);
    if (outcome != OPH_OK) return;
    EXPECT(actor, reading.code == session->code.number);
    EXPECT(actor, reading.maker == maker.number &&
                      reading.serial == actor->instances[output.cell.id].serial);
    if (!output.real) return;
    int kept = pick(actor, SLOTS);
    release_handle(actor, kept);
    actor->handles[kept] = output;
}

static void clear_container(struct actor *actor, int slot) {
    if (!actor->host) return;
    oph_host_clear_container(actor->host, name_container(actor, slot % 2).text);
    actor_forget_entries(actor, actor->host_number, slot % 2);
}

/* A dead worker logs nothing, so what it took with it is taken off the counts here. */
static void kill_worker(struct actor *actor, int slot) {
    const struct held_session *session = &actor->sessions[slot];
    int64_t host = session->code.host;
    if (!actor->is_isolated || !session->real || host != actor->proven_host) return;
    const oph_library *library = oph_session_describe(session->real)->libraries[0];
    oph_worker_info worker = {.size = sizeof worker};
    EXPECT(actor, oph_library_describe_worker(library, &worker) && worker.process_id > 0);
    EXPECT(actor, kill((pid_t)worker.process_id, SIGKILL) == 0);
    while (oph_library_describe_worker(library, &worker) && worker.process_id) usleep(100);

    actor->live_cells -= count_instances(actor, true);
    actor->live_states -= count_states(actor);
    for (int64_t i = 1; i <= actor->instance_count; i++)
        actor->instances[i].is_gone |= actor->instances[i].host == host;
    for (int64_t i = 1; i <= actor->generation_count; i++)
        if (actor->generations[i].host == host) actor->generations[i].last_serial = 0;
    for (int i = 0; i < SLOTS; i++)
        actor->sessions[i].is_state_gone |= actor->sessions[i].code.host == host;
    actor->live_cells += count_instances(actor, true);
    actor->live_states += count_states(actor);
    actor->proven_host = 0;
    actor->death_count++;
}

static const struct {
    int weight; /* in a hundred */
    void (*take)(struct actor *actor, int slot);
} steps[] = {
    {2, load},
    {8, load_if_absent},
    {1, load_broken_build},
    {2, unload},
    {10, parse},
    {18, create_session},
    {33, run},
    {5, kill_worker},
    {4, clear_container},
    {3, release_library},
    {2, release_graph},
    {6, release_session},
    {6, release_handle},
};

void actor_step(struct actor *actor) {
    int chosen = 0;
    for (int ticket = pick(actor, 100); ticket >= steps[chosen].weight; chosen++)
        ticket -= steps[chosen].weight;
    actor->step++;
    steps[chosen].take(actor, pick(actor, SLOTS));
    actor_verify(actor);
}

void actor_release_all(struct actor *actor) {
    for (int slot = 0; slot < SLOTS; slot++) {
        release_library(actor, slot);
        release_session(actor, slot);
        release_graph(actor, slot);
        release_handle(actor, slot);
    }
}
