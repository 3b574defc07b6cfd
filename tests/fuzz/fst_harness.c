/* What the FST fuzz targets share. */
#include "fst_harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

const char *harness_file(int number, const void *data, size_t size) {
    static struct {
        int descriptor;
        char path[32];
    } files[4];
    int *descriptor = &files[number].descriptor;
    if (!*descriptor) {
        *descriptor = memfd_create("input", 0);
        (void)snprintf(files[number].path, sizeof files->path, "/proc/self/fd/%d", *descriptor);
    }
    REQUIRE(pwrite(*descriptor, data, size, 0) == (ssize_t)size);
    REQUIRE(ftruncate(*descriptor, (off_t)size) == 0);
    return files[number].path;
}

static void *stub_allocate(oph_call *call, uint64_t bytes) {
    (void)call;
    void *memory = NULL;
    REQUIRE(posix_memalign(&memory, 64, bytes) == 0);
    return memory;
}

static void stub_free(oph_call *call, void *memory) {
    (void)call;
    free(memory);
}

static oph_code stub_cancelled(oph_call *call) {
    (void)call;
    return OPH_OK;
}

static oph_code stub_fail(oph_call *call, oph_code code, const char *format, va_list arguments) {
    (void)vsnprintf(call->user_data, 1024, format, arguments);
    return code;
}

/* Looks up each arc that is stored for `state`, and returns how many there are. */
static int64_t check_state(const fst *machine, int32_t state) {
    const fst_table *table = &machine->table;
    fst_state entry = table->states[state + 1];
    uint32_t buckets = fst_hashed_buckets(entry) ? fst_hashed_buckets(entry) : 1;
    int64_t count = 0;
    for (uint32_t slot = 0; slot < buckets * FST_LANES; slot++) {
        int lane = (int)(slot % FST_LANES);
        fst_arc stored = fst_lane(&table->buckets[entry.first_bucket + slot / FST_LANES], lane);
        if (!(entry.extent >> lane & 1) || stored.label == FST_NO_LABEL) continue;
        fst_arc found;
        int64_t repeats;
        REQUIRE(fst_find(table, state, stored.label, &found));
        REQUIRE(found.next_state == stored.next_state && found.output_label == stored.output_label);
        REQUIRE(found.next_state >= 0 && found.next_state < table->state_count);
        fst_find_repeats(machine, state, stored.label, &repeats);
        count += 1 + repeats;
        symbols_label(&machine->input_symbols, symbols_name(&machine->input_symbols, found.label));
    }
    REQUIRE(count == fst_count_arcs(machine, state));
    return count;
}

int64_t harness_load(const load_options *options) {
    static const oph_api api = {.allocate = stub_allocate,
                                .free = stub_free,
                                .cancelled = stub_cancelled,
                                .fail_format = stub_fail};
    char message[1024] = "";
    oph_call call = {.api = &api, .user_data = message};
    fst *machine;
    oph_code code = fst_load(&call, options, &machine);
    REQUIRE((code == OPH_OK) == !*message);
    if (code != OPH_OK) return -1;
    int64_t arc_count = 0;
    for (int32_t state = 0; state < machine->table.state_count; state++) {
        arc_count += check_state(machine, state);
    }
    REQUIRE(arc_count == machine->arc_count);
    fst_arc step = fst_step(&machine->table, machine->start, 1, FST_EPSILON, 0, &(int32_t){0});
    REQUIRE(step.next_state < machine->table.state_count);
    fst_destroy(&call, machine);
    return arc_count;
}
