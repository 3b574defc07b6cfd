/* The resource type fst.Search, and its ops: a search that takes an utterance in chunks.
 *
 * A chunk works on a copy of the search, and replaces it only when nothing can fail any more. */
#include <stdio.h>
#include <string.h>

#include "../ops.h"
#include "arguments.h"
#include "ops.h"
#include "snapshot.h"

enum { SEARCH, HANDLE, LOG_PROBS, IS_LAST, LM };
enum { DROP_SETTLED = DECODE_ATTRIBUTE_COUNT, SETTLED = DECODE_OUTPUT_COUNT };

typedef struct stream {
    snapshot *utterance; /* NULL before its first chunk */
    /* What the last chunk used. Each is retained, or NULL. */
    oph_resource *graph;
    oph_resource *lm;
    word_costs *words;
} stream;

static oph_code compute_search(oph_call *call) {
    stream *created = oph_allocate(call, sizeof *created);
    if (!created) return OPH_OUT_OF_MEMORY;
    *created = (stream){0};
    return oph_output_resource(call, 0, created);
}

static void hold(oph_call *call, oph_resource **held, oph_resource *resource) {
    if (*held == resource) return;
    if (resource) oph_retain(call, resource);
    if (*held) oph_release(call, *held);
    *held = resource;
}

static void destroy_stream(oph_call *call, void *instance) {
    stream *self = instance;
    oph_free(call, self->utterance);
    cached_release(call, (cached *)self->words);
    hold(call, &self->graph, NULL);
    hold(call, &self->lm, NULL);
    oph_free(call, self);
}

static void describe_stream(oph_call *call, const void *instance, char *text, uint64_t capacity) {
    (void)call;
    const snapshot *utterance = ((const stream *)instance)->utterance;
    if (utterance) {
        (void)snprintf(text, capacity, "at frame %d, %d active", utterance->frame_count,
                       utterance->token_count);
    } else {
        (void)snprintf(text, capacity, "no utterance begun");
    }
}

static uint64_t stream_bytes(oph_call *call, const void *instance) {
    (void)call;
    const stream *self = instance;
    return sizeof *self + (self->utterance ? snapshot_bytes(self->utterance) : 0);
}

/* A search between utterances is saved as no bytes. */
static oph_code save_stream(oph_call *call, const void *instance) {
    const snapshot *utterance = ((const stream *)instance)->utterance;
    return utterance ? oph_write_state(call, utterance, snapshot_bytes(utterance)) : OPH_OK;
}

static oph_code restore_stream(oph_call *call, void *instance, const void *data, uint64_t bytes,
                               int64_t version) {
    (void)version; /* the host refuses a newer one, and there is no older */
    stream *self = instance;
    snapshot *utterance = NULL;
    if (bytes) TRY(snapshot_read(call, data, bytes, &utterance));
    oph_free(call, self->utterance);
    self->utterance = utterance;
    return OPH_OK;
}

/* All that one chunk makes. */
typedef struct chunk {
    stream next; /* whose handles are borrowed */
    poller poll;
    search_setup setup;
    search search;
    results found;
} chunk;

static oph_code choose_fsts(oph_call *call, const stream *self, stream *next) {
    if (oph_input(call, HANDLE)) {
        next->graph = oph_input_handle(call, HANDLE);
    } else {
        next->graph = self->graph;
        next->lm = self->lm;
    }
    if (oph_input(call, LM)) next->lm = oph_input_handle(call, LM);
    if (next->graph) return OPH_OK;
    return FAIL(call, OPH_INVALID_ARGUMENT,
                "this search has not been given a graph yet; give one as \"handle\"");
}

/* Gives the results so far, and unless the utterance ends here, a snapshot to go on from. */
static oph_code conclude(oph_call *call, chunk *work) {
    search *self = &work->search;
    bool is_last = oph_input(call, IS_LAST) && *(const uint8_t *)oph_input(call, IS_LAST)->data;
    TRY(search_best(self, is_last, work->found.best, work->found.has_ended));
    int32_t settled = (int32_t)work->found.best->word_count;
    if (!is_last) {
        path *paths = self->tokens.current.paths;
        int64_t path_count = (int64_t)self->tokens.current.count * self->tokens.width;
        history_collect(&self->words, paths, path_count);
        settled = history_count_settled(&self->words, paths, path_count);
        if (oph_int_attribute(call, DROP_SETTLED)) {
            history_drop(&self->words, settled, paths, path_count);
        }
        TRY(snapshot_take(call, self, &work->next.utterance));
    }
    if (oph_output(call, SETTLED)) *oph_i32(oph_output(call, SETTLED)) = settled;
    return write_results(call, &work->found);
}

static oph_code read_chunk(oph_call *call, const stream *self, chunk *work) {
    const oph_tensor *log_probs = oph_input(call, LOG_PROBS);
    TRY(choose_fsts(call, self, &work->next));
    fst *lm = work->next.lm ? oph_resource_instance(call, work->next.lm) : NULL;
    TRY(setup_create(call, oph_resource_instance(call, work->next.graph), lm, self->words,
                     log_probs->shape[2], &work->setup));
    TRY(check_scores(call, log_probs, 0, log_probs->shape[1]));
    TRY(results_create(call, 1, work->setup.nbest, &work->found));
    work->search = search_create(&work->setup, &work->poll);
    TRY(self->utterance ? snapshot_resume(call, self->utterance, &work->search)
                        : search_start(&work->search));
    TRY(search_read_frames(&work->search, oph_f32(log_probs), log_probs->shape[1],
                           log_probs->shape[2]));
    return conclude(call, work);
}

static oph_code compute_decode_chunk(oph_call *call) {
    stream *self = oph_input_resource(call, SEARCH);
    chunk work = {.poll = {.call = call}};
    oph_code code = read_chunk(call, self, &work);
    code = search_fail(call, &work.setup, work.search.fault, code);
    if (code == OPH_OK) {
        hold(call, &self->graph, work.next.graph);
        hold(call, &self->lm, work.next.lm);
        stream old = *self;
        self->utterance = work.next.utterance;
        self->words = work.setup.words;
        work.next.utterance = old.utterance;
        work.setup.words = old.words;
    }
    oph_free(call, work.next.utterance);
    results_clear(call, &work.found);
    search_clear(call, &work.search);
    setup_clear(call, &work.setup);
    return code;
}

const oph_resource_type search_type = {
    .size = sizeof(oph_resource_type),
    .name = "fst.Search",
    .destroy = destroy_stream,
    .describe = describe_stream,
    .bytes = stream_bytes,
    .save = save_stream,
    .restore = restore_stream,
};

const oph_op search_op = {
    .size = sizeof(oph_op),
    .signature = "OpenFstSearch<container: string = \"\", shared_name: string = \"\">() "
                 "-> (search: resource<fst.Search>)",
    .doc = "Makes a search for OpenFstDecodeChunk. Each fork of a session, and so each sequence in "
           "the server, has its own.",
    .compute = compute_search,
};

// clang-format off
static const char samples[] = JSON([
    {"inputs": {"handle": {"files": {"filename": "0 0 1 7 0.5\n0 1 2 0\n1 0 0 8 1\n0\n"}},
                "log_probs": [[[-0.5, -1], [-3, -0.25]]], "is_last": false}},
    {"attributes": {"nbest": 2, "ctc_blank": 2, "drop_settled": 1},
     "inputs": {"handle": {"files": {"filename": "0 0 1 7 0.5\n0 1 2 0\n1 0 0 8 1\n0\n"}},
                "lm": {"files": {"filename": "0 1 7 7 2\n0 0 8 8 1\n1 0 0 0 0.5\n0\n"}},
                "log_probs": [[[-0.5, -1, -3], [-3, -2, 0]]], "is_last": true}}]);
// clang-format on

const oph_op decode_chunk_op = {
    .size = sizeof(oph_op),
    .signature = "OpenFstDecodeChunk<" DECODE_ATTRIBUTES ", drop_settled: int = 0>"
                 "(search: mut resource<fst.Search>, handle?: resource<fst.Fst>, "
                 "log_probs: float32[1, T, V], is_last?: bool[], " WORD_INPUTS
                 ") -> (" DECODE_OUTPUTS("1") ", settled?: int32[1])",
    .doc = "OpenFstDecode for an utterance that comes in chunks. It gives the best path so far; "
           "with is_last it gives the final result, and the next chunk begins a new utterance. "
           "`settled` counts the first words, which no later frame can change.",
    .compute = compute_decode_chunk,
    .infer = check_decode_arguments,
    .samples = samples,
};
