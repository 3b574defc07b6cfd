/* The `fst` plugin: its ops and its resource type. docs/fst.md is the manual. */
#include "ops.h"
#include "readers/readers.h"
#include "search/ops.h"

static oph_code compute_load(oph_call *call) {
    enum {
        FILENAME,
        CONTAINER,
        SHARED_NAME,
        ISYMBOLS,
        OSYMBOLS,
        SSYMBOLS,
        ACCEPTOR,
        NUMBERING,
        KEY,
        LEXICON
    };
    load_options options = {
        .path = oph_string_attribute(call, FILENAME),
        .input_symbols = oph_string_attribute(call, ISYMBOLS),
        .output_symbols = oph_string_attribute(call, OSYMBOLS),
        .state_symbols = oph_string_attribute(call, SSYMBOLS),
        .key = oph_string_attribute(call, KEY),
        .is_lexicon = oph_int_attribute(call, LEXICON),
        .is_acceptor = oph_int_attribute(call, ACCEPTOR),
        .keeps_state_numbering = oph_int_attribute(call, NUMBERING),
    };
    fst *machine;
    TRY(fst_load(call, &options, &machine));
    return oph_output_resource(call, 0, machine);
}

static oph_code compute_start(oph_call *call) {
    const fst *machine = oph_input_resource(call, 0);
    *oph_i32(oph_output(call, 0)) = machine->start;
    return OPH_OK;
}

// clang-format off
static const char load_samples[] = JSON([{"files": {
    "filename": "0 1 a x 0.5\n0 2 a y 1\n1 2 b <eps> 0.25\n1 0 <eps> <eps> 2\n2 1.5\n",
    "isymbols": "<eps> 0\na 1\nb 2\n",
    "osymbols": "<eps> 0\nx 1\ny 2\n"}}]);
static const char transition_samples[] = JSON([
    {"inputs": {"states": [0, 1, 1, 2, -1], "inputs": [1, 2, 0, 1, 1]}},
    {"attributes": {"backoff_label": 0}, "inputs": {"states": [1, 0], "inputs": [1, 2]}}]);
static const char arcs_samples[] = JSON([{"inputs": {"states": [0, 1, 2], "inputs": [1, 0, 1]}}]);
static const char start_samples[] = JSON([{"inputs": {}}]);
static const char states_samples[] = JSON([{"inputs": {"states": [0, 1, 2, -1]}}]);
static const char final_samples[] = JSON([{"inputs": {"states": [0, 2, -1]}}]);
static const char scores_samples[] = JSON([
    {"attributes": {"num_labels": 3, "backoff_label": 0}, "inputs": {"states": [0, 1, -1]}}]);
static const char symbols_samples[] = JSON([{"inputs": {"symbols": ["a", "b", "unknown"]}}]);
static const char labels_samples[] = JSON([{"inputs": {"labels": [2, 1, -1]}}]);
// clang-format on

static const oph_op load_op = {
    .size = sizeof(oph_op),
    .signature = "OpenFstLoad<filename: path, container: string = \"\", "
                 "shared_name: string = \"\", isymbols: path = \"\", osymbols: path = \"\", "
                 "ssymbols: path = \"\", acceptor: int = 0, keep_state_numbering: int = 0, "
                 "key: string = \"\", lexicon: int = 0>() -> (handle: resource<fst.Fst>)",
    .doc = "Loads an FST from an OpenFst binary file or archive, AT&T text, an ARPA language "
           "model or a lexicon, any of which may be gzipped.\n\n"
           "The symbol files, `acceptor` and `keep_state_numbering` mean what fstcompile's "
           "flags do, and `isymbols` and `osymbols` replace a binary FST's tables. `key` "
           "chooses an FST of a .far archive that has several. Set `lexicon` to 1 for a lexicon "
           "whose first line starts with two numbers, as AT&T text does.",
    .compute = compute_load,
    .samples = load_samples,
};

static const oph_op transition_op = {
    .size = sizeof(oph_op),
    .signature = "OpenFstTransition<backoff_label: int = -1, miss_score: float = inf>"
                 "(handle: resource<fst.Fst>, states: int32[N], inputs: int32[N]) "
                 "-> (new_states: int32[N], scores: float32[N], output_labels?: int32[N])",
    .doc = "Follows the first arc with each input label. Scores are costs. Label 0 stays in "
           "place with the score and output 0, even if the state has epsilon arcs. A miss, "
           "label -1 or state -1 gives state -1, `miss_score` and the output -1.",
    .compute = compute_transition,
    .infer = check_backoff_label,
    .samples = transition_samples,
};

static const oph_op arcs_op = {
    .size = sizeof(oph_op),
    .signature = "OpenFstArcs(handle: resource<fst.Fst>, states: int32[N], inputs: int32[N]) "
                 "-> (parent: int32[M], new_states: int32[M], scores: float32[M], "
                 "output_labels: int32[M])",
    .doc = "Gives every arc with each input label, by item and then in the file's order. Label "
           "0 matches the epsilon arcs. `parent` is the index of the item that an arc belongs "
           "to.",
    .compute = compute_arcs,
    .samples = arcs_samples,
};

static const oph_op state_arcs_op = {
    .size = sizeof(oph_op),
    .signature = "OpenFstStateArcs(handle: resource<fst.Fst>, states: int32[N]) "
                 "-> (parent: int32[M], input_labels: int32[M], new_states: int32[M], "
                 "scores: float32[M], output_labels: int32[M])",
    .doc =
        "Gives all the arcs of each state, in order of input label. `parent` is the index of the "
        "item that an arc belongs to.",
    .compute = compute_state_arcs,
    .samples = states_samples,
};

static const oph_op epsilon_closure_op = {
    .size = sizeof(oph_op),
    .signature = "OpenFstEpsilonClosure(handle: resource<fst.Fst>, states: int32[N]) "
                 "-> (parent: int32[M], new_states: int32[M], scores: float32[M], "
                 "output_labels?: int32[M, ?])",
    .doc = "Gives each state itself and then, once each, all that its input epsilons lead to, "
           "with the cost and the output labels, padded with 0, of the cheapest path there. A "
           "negative cycle is an error.",
    .compute = compute_epsilon_closure,
    .samples = states_samples,
};

static const oph_op state_count_op = {
    .size = sizeof(oph_op),
    .signature = "OpenFstStateCount(handle: resource<fst.Fst>) -> (count: int32[])",
    .doc = "Gives the number of states. They are numbered from 0.",
    .compute = compute_state_count,
    .samples = start_samples,
};

static const oph_op start_op = {
    .size = sizeof(oph_op),
    .signature = "OpenFstStart(handle: resource<fst.Fst>) -> (state: int32[])",
    .doc = "Gives the start state, or -1 if there is none.",
    .compute = compute_start,
    .samples = start_samples,
};

static const oph_op final_op = {
    .size = sizeof(oph_op),
    .signature = "OpenFstFinal<backoff_label: int = -1>"
                 "(handle: resource<fst.Fst>, states: int32[N]) -> (scores: float32[N])",
    .doc = "Gives the cost of ending in each state, which is infinity if it is not final.",
    .compute = compute_final,
    .infer = check_backoff_label,
    .samples = final_samples,
};

static const oph_op scores_op = {
    .size = sizeof(oph_op),
    .signature = "OpenFstScores<num_labels: int, backoff_label: int = -1, miss_score: float = inf>"
                 "(handle: resource<fst.Fst>, states: int32[N]) "
                 "-> (scores: float32[N, num_labels])",
    .doc = "Gives in column k OpenFstTransition's score for the label k, for every label below "
           "num_labels, from each state.",
    .compute = compute_scores,
    .infer = check_scores_attributes,
    .samples = scores_samples,
};

static const oph_op symbols_to_labels_op = {
    .size = sizeof(oph_op),
    .signature = "OpenFstSymbolsToLabels<table: string = \"input\">"
                 "(handle: resource<fst.Fst>, symbols: string[*S]) -> (labels: int32[*S])",
    .doc = "Looks strings up in the \"input\" or \"output\" symbol table. An unknown one gives "
           "-1. An acceptor's only table serves as both.",
    .compute = compute_symbols_to_labels,
    .infer = check_table_attribute,
    .samples = symbols_samples,
};

static const oph_op labels_to_symbols_op = {
    .size = sizeof(oph_op),
    .signature = "OpenFstLabelsToSymbols<table: string = \"output\">"
                 "(handle: resource<fst.Fst>, labels: int32[*S]) -> (symbols: string[*S])",
    .doc = "Names labels from the \"input\" or \"output\" symbol table. An unknown one gives "
           "\"\". An acceptor's only table serves as both.",
    .compute = compute_labels_to_symbols,
    .infer = check_table_attribute,
    .samples = labels_samples,
};

static const oph_resource_type fst_type = {
    .size = sizeof(oph_resource_type),
    .name = "fst.Fst",
    .flags = OPH_RESOURCE_THREAD_SAFE,
    .destroy = fst_destroy,
    .describe = fst_describe,
    .bytes = fst_bytes,
};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_op *const ops[] = {
        &load_op,
        &transition_op,
        &arcs_op,
        &state_arcs_op,
        &epsilon_closure_op,
        &state_count_op,
        &start_op,
        &final_op,
        &scores_op,
        &symbols_to_labels_op,
        &labels_to_symbols_op,
        &decode_op,
        &search_op,
        &decode_chunk_op,
        &rewrite_op,
        NULL,
    };
    static const oph_resource_type *const resource_types[] = {&fst_type, &search_type, NULL};
    static const oph_plugin plugin = {
        .size = sizeof(oph_plugin),
        .domain = "fst",
        .ops = ops,
        .resource_types = resource_types,
        .flags = OPH_PLUGIN_UNLOADABLE,
    };
    (void)api;
    return &plugin;
}
