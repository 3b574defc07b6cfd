/* The OpenFst plugin under the sanitizers: worked examples, bad files and failing allocations. */
#include <math.h>
#include <unistd.h>

#include <ophost/testing.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define INTS(...) OPH_VECTOR(int32_t, __VA_ARGS__)
#define FLOATS(...) OPH_VECTOR(float, __VA_ARGS__)
#define EXAMPLE(name) "\"" SOURCE_ROOT "/plugins/fst/example/" name "\""
#define SEED(name) SOURCE_ROOT "/tests/fuzz/seeds/fst_" name

/* State 0 is unsorted and has label 7 twice. Label 9 leads from state 2 to 1 to 0. */
static const char machine_text[] = "0 1 7 70 0.5\n0 2 3 30 1\n0 2 7 71 0.25\n0 1 0 5 8\n"
                                   "1 0 9 9 2\n1 2 4 40 3\n2 1 9 9 4\n0 1.5\n";
/* Each with the attributes that it needs. */
static const struct sample {
    const char *path, *attributes;
} samples[] = {
    {SEED("binary/vector.fst"), ""},
    {SEED("binary/const.fst"), ""},
    {SEED("binary/compact_acceptor.fst"), ""},
    {SEED("binary/compact_weighted_string.fst"), ""},
    {SEED("binary/ngram.fst"), ""},
    {SEED("binary/olabel_lookahead.fst"), ""},
    {SEED("archive/sttable.far"), ", key = \"first\""},
    {SEED("archive/stlist.far"), ", key = \"first\""},
    {SEED("arpa/pruned.arpa"), ""},
    {SEED("gzip/pruned.arpa.gz"), ""},
    {SEED("gzip/const.fst.gz"), ""},
};
static const char example_files[] = "filename = " EXAMPLE("lexicon.txt") ", isymbols = " EXAMPLE(
    "phones.txt") ", osymbols = " EXAMPLE("words.txt");

/* The file that a test writes, and the attribute that names it. */
static char scratch_path[] = "fst-test-XXXXXX";
static char scratch_file[64];

static void write_scratch(const void *data, size_t bytes) {
    FILE *file = fopen(scratch_path, "r+b");
    assert_non_null(file);
    assert_int_equal(fwrite(data, 1, bytes, file), bytes);
    assert_int_equal(fclose(file), 0);
    assert_int_equal(truncate(scratch_path, (off_t)bytes), 0);
}

static size_t read_file(const char *path, char *data, size_t capacity) {
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    size_t bytes = fread(data, 1, capacity, file);
    assert_int_equal(fclose(file), 0);
    assert_in_range(bytes, 1, capacity - 1);
    return bytes;
}

static bool is_isolated;

static oph_test *prepare(void **state, const char *text) {
    oph_test *test = *state;
    oph_library *library = NULL;
    oph_assert_ok(is_isolated ? oph_host_load_isolated(test->host, FST_PLUGIN, NULL, &library)
                              : oph_host_load_plugin(test->host, FST_PLUGIN, &library));
    assert_int_equal(oph_library_describe_worker(library, NULL), is_isolated);
    oph_library_release(library);
    write_scratch(text, strlen(text));
    return test;
}

/* A model of `nodes`, which have the handle `h` and the inputs `states` and `labels`. */
typedef struct model {
    const char *load;
    const char *nodes;
    const oph_tensor *states;
    const oph_tensor *labels;
} model;

static oph_error *run(oph_host *host, model graph, const char *output, oph_value **out_value) {
    char text[4096];
    (void)snprintf(text, sizeof text,
                   "<ir_version: 10, opset_import: [\"fst\": 1]>"
                   "test (int32[S] states, int32[L] labels) => (int32 start) {"
                   "h = fst.OpenFstLoad<%s>() start = fst.OpenFstStart(h) %s }",
                   graph.load, graph.nodes);
    oph_session *session = NULL;
    *out_value = NULL;
    oph_error *error = oph_test_create_session(host, text, &session);
    if (error) return error;
    error = oph_session_run(session, NULL, OPH_INPUTS(graph.states, graph.labels), &output,
                            out_value, 1);
    oph_session_release(session);
    return error;
}

#define assert_output(test, graph, output, expected)                                               \
    assert_output_at(OPH_DETAIL_HERE, test, graph, output, expected)

static void assert_output_at(oph_detail_place place, oph_test *test, model graph,
                             const char *output, const oph_tensor *expected) {
    oph_value *value;
    oph_detail_assert_error(place, run(test->host, graph, output, &value), OPH_OK, "");
    oph_detail_assert_tensor(place, oph_value_tensor(value), expected, 0);
    oph_value_release(value);
}

/* Computes the value `y`, and drops it. */
static oph_error *try_model(oph_host *host, void *graph) {
    oph_value *value;
    oph_error *error = run(host, *(model *)graph, "y", &value);
    oph_value_release(value);
    return error;
}

static oph_error *try_nodes(oph_test *test, const char *nodes, int32_t state, int32_t label) {
    return try_model(test->host, &(model){scratch_file, nodes, INTS(0, state), INTS(0, label)});
}

/* A batch goes through the vector code, and one item through the plain code. */
static void each_item_alone_equals_its_place_in_a_batch(void **state) {
    static const char *const nodes[] = {
        "a, b, c = fst.OpenFstTransition<miss_score = 5.0>(h, states, labels)",
        "a, b, c = fst.OpenFstTransition<backoff_label = 9>(h, states, labels)",
        "a, b, c = fst.OpenFstTransition<backoff_label = 0>(h, states, labels)",
    };
    oph_test *test = prepare(state, machine_text);
    const oph_tensor *states = INTS(0, 0, 0, 1, 1, 2, 2, -1, -1, 0, 2, 1);
    const oph_tensor *labels = INTS(7, 4, 0, 4, 3, 7, 0, 0, 7, -1, -1, -5);
    for (size_t i = 0; i < COUNT_OF(nodes) * 3; i++) {
        const char output[] = {(char)('a' + i % 3), '\0'};
        oph_value *whole;
        oph_assert_ok(
            run(test->host, (model){scratch_file, nodes[i / 3], states, labels}, output, &whole));
        oph_tensor item = *oph_value_tensor(whole);
        item.shape = &(int64_t){1};
        for (int64_t k = 0; k < states->shape[0]; k++, item.data = oph_i32(&item) + 1) {
            model alone = {scratch_file, nodes[i / 3], INTS(oph_i32(states)[k]),
                           INTS(oph_i32(labels)[k])};
            assert_output(test, alone, output, &item);
        }
        oph_value_release(whole);
    }
}

static void transition_takes_the_first_arc_stays_on_zero_and_misses(void **state) {
    oph_test *test = prepare(state, machine_text);
    model graph = {scratch_file, "next, scores, outputs = fst.OpenFstTransition(h, states, labels)",
                   INTS(0, 0, 0, 1, -1, -1, 0, 2), INTS(7, 3, 0, 7, 7, 0, -1, -5)};
    float none = INFINITY;
    assert_output(test, graph, "start", OPH_SCALAR(int32_t, 0));
    assert_output(test, graph, "next", INTS(1, 2, 0, -1, -1, -1, -1, -1));
    assert_output(test, graph, "scores", FLOATS(0.5F, 1, 0, none, none, none, none, none));
    assert_output(test, graph, "outputs", INTS(70, 30, 0, -1, -1, -1, -1, -1));
    graph.nodes = "next, scores = fst.OpenFstTransition<miss_score = -3.0>(h, states, labels)";
    assert_output(test, graph, "scores", FLOATS(0.5F, 1, 0, -3, -3, -3, -3, -3));
}

static void arcs_gives_repeated_labels_and_real_epsilons(void **state) {
    oph_test *test = prepare(state, machine_text);
    model graph = {scratch_file,
                   "parent, next, scores, outputs = fst.OpenFstArcs(h, states, labels)",
                   INTS(1, 0, -1, 0), INTS(0, 7, 7, 0)};
    assert_output(test, graph, "parent", INTS(1, 1, 3));
    assert_output(test, graph, "next", INTS(1, 2, 1));
    assert_output(test, graph, "scores", FLOATS(0.5F, 0.25F, 8));
    assert_output(test, graph, "outputs", INTS(70, 71, 5));
}

static void backoff_adds_the_weights_on_its_way(void **state) {
    oph_test *test = prepare(state, machine_text);
    model graph = {scratch_file,
                   "next, scores = fst.OpenFstTransition<backoff_label = 9>(h, states, labels)"
                   "finals = fst.OpenFstFinal<backoff_label = 9>(h, states)"
                   "plain = fst.OpenFstFinal(h, states)"
                   "all = fst.OpenFstScores<num_labels = 10, backoff_label = 9, miss_score = 99.0>"
                   "(h, states)",
                   INTS(2, 2, 0, -1), INTS(7, 4, 4, 7)};
    assert_output(test, graph, "next", INTS(1, 2, -1, -1));
    assert_output(test, graph, "scores", FLOATS(6.5F, 7, INFINITY, INFINITY));
    assert_output(test, graph, "finals", FLOATS(7.5F, 7.5F, 1.5F, INFINITY));
    assert_output(test, graph, "plain", FLOATS(INFINITY, INFINITY, 1.5F, INFINITY));
    graph.states = INTS(2);
    graph.labels = INTS(0);
    assert_output(test, graph, "all",
                  OPH_TENSOR(float, (1, 10), 0, 99, 99, 7, 7, 99, 99, 6.5F, 99, 99));
    oph_assert_error(
        try_nodes(test, "y, z = fst.OpenFstTransition<backoff_label = 9>(h, states, labels)", 1, 9),
        OPH_INVALID_ARGUMENT, "inputs[1] is 9, the \"backoff_label\"");
}

static void a_cycle_of_backoff_arcs_is_an_error(void **state) {
    static const char *const nodes[] = {
        "y, z = fst.OpenFstTransition<backoff_label = 0>(h, states, labels)",
        "y = fst.OpenFstFinal<backoff_label = 0>(h, states)",
        "y = fst.OpenFstScores<num_labels = 2, backoff_label = 0>(h, states)",
    };
    oph_test *test = prepare(state, "0\n1 2 0 0\n2 3 0 0\n3 2 0 0\n");
    for (size_t i = 0; i < COUNT_OF(nodes); i++) {
        oph_assert_error(try_nodes(test, nodes[i], 1, 5), OPH_INVALID_ARGUMENT,
                         "from state 1 lead into a cycle");
    }
}

static void a_state_out_of_range_is_an_error(void **state) {
    static const char *const nodes[] = {
        "y, z = fst.OpenFstTransition(h, states, labels)",
        "y, a, b, c = fst.OpenFstArcs(h, states, labels)",
        "y = fst.OpenFstFinal(h, states)",
        "y = fst.OpenFstScores<num_labels = 2>(h, states)",
    };
    oph_test *test = prepare(state, machine_text);
    for (size_t i = 0; i < COUNT_OF(nodes); i++) {
        oph_assert_error(try_nodes(test, nodes[i], 3, 0), OPH_OUT_OF_RANGE, "states[1] is 3");
        oph_assert_error(try_nodes(test, nodes[i], -2, 7), OPH_OUT_OF_RANGE, "states[1] is -2");
    }
}

static void wrong_attributes_and_missing_tables_are_errors(void **state) {
    oph_test *test = prepare(state, machine_text);
    oph_assert_error(try_nodes(test, "y = fst.OpenFstFinal<backoff_label = -2>(h, states)", 0, 0),
                     OPH_INVALID_ARGUMENT, "\"backoff_label\" is -2");
    oph_assert_error(try_nodes(test, "y = fst.OpenFstScores<num_labels = 0>(h, states)", 0, 0),
                     OPH_INVALID_ARGUMENT, "\"num_labels\" is 0");
    oph_assert_error(
        try_nodes(test, "y = fst.OpenFstLabelsToSymbols<table = \"in\">(h, labels)", 0, 0),
        OPH_INVALID_ARGUMENT, "\"table\" is \"in\"");
    oph_assert_error(try_nodes(test, "y = fst.OpenFstLabelsToSymbols(h, labels)", 0, 0),
                     OPH_NOT_FOUND, "no output symbol table");
}

static void symbols_go_through_either_table(void **state) {
    oph_test *test = prepare(state, "0 1 K\n");
    model graph = {example_files,
                   "words = fst.OpenFstLabelsToSymbols(h, labels)"
                   "phones = fst.OpenFstLabelsToSymbols<table = \"input\">(h, labels)"
                   "back = fst.OpenFstSymbolsToLabels(h, phones)",
                   INTS(0), INTS(2, 4, 5)};
    const oph_tensor *phones = OPH_VECTOR(oph_string, OPH_TEXT("B"), OPH_TEXT("T"), OPH_TEXT(""));
    assert_output(test, graph, "words",
                  OPH_VECTOR(oph_string, OPH_TEXT("cat"), OPH_TEXT(""), OPH_TEXT("")));
    assert_output(test, graph, "phones", phones);
    assert_output(test, graph, "back", INTS(2, 4, -1));

    char acceptor[1024];
    (void)snprintf(acceptor, sizeof acceptor, "%s, acceptor = 1, isymbols = %s", scratch_file,
                   EXAMPLE("phones.txt"));
    graph.load = acceptor;
    assert_output(test, graph, "words", phones);
}

static void assert_description(oph_test *test, const char *load, const char *description) {
    oph_value *handle;
    oph_ledger *ledger;
    oph_assert_ok(run(test->host, (model){load, "", INTS(0), INTS(0)}, "h", &handle));
    oph_assert_ok(oph_ledger_create(test->host, &ledger));
    const oph_resource_info *resource = oph_ledger_describe(ledger)->resources[0];
    assert_string_equal(resource->description, description);
    oph_ledger_release(ledger);
    oph_value_release(handle);
}

static void the_description_tells_of_repeats_and_epsilons(void **state) {
    oph_test *test = prepare(state, machine_text);
    assert_description(test, scratch_file, "3 states, 7 arcs, not deterministic, 1 input epsilon");
    assert_description(test, example_files, "4 states, 4 arcs, deterministic");
    static const char only_epsilons[] = "0 1 0 5\n1 2 0 0\n1 2 3 3\n";
    write_scratch(only_epsilons, strlen(only_epsilons));
    assert_description(test, scratch_file, "3 states, 3 arcs, 2 input epsilons");
}

static void threads_share_a_large_batch(void **state) {
    enum { COUNT = 20001 };
    static int32_t states[COUNT], labels[COUNT], expected[COUNT];
    for (int i = 0; i < COUNT; i++) {
        states[i] = i % 3;
        labels[i] = i % 2 ? 7 : 3;
        expected[i] = i % 2 ? 1 : 2;
    }
    oph_test_reopen(*state, 0, 3);
    oph_test *test = prepare(state, machine_text);
    oph_tensor views[3] = {{states, .rank = 1, .dtype = OPH_INT32, .shape = &(int64_t){COUNT}}};
    views[2] = views[1] = views[0];
    views[1].data = labels;
    views[2].data = expected;
    model graph = {scratch_file,
                   "y, z = fst.OpenFstTransition<backoff_label = 9>(h, states, labels)", &views[0],
                   &views[1]};
    assert_output(test, graph, "y", &views[2]);
    labels[COUNT - 1] = 9;
    oph_assert_error(try_model(test->host, &graph), OPH_INVALID_ARGUMENT, "inputs[20000] is 9");
}

static oph_error *try_sample(oph_test *test, const struct sample *file, const void *data,
                             size_t bytes) {
    char load[128];
    (void)snprintf(load, sizeof load, "%s%s", scratch_file, file->attributes);
    write_scratch(data, bytes);
    model graph = {load, "y, a, b, c = fst.OpenFstArcs(h, states, labels)", INTS(-1), INTS(1)};
    return try_model(test->host, &graph);
}

static void every_truncation_is_refused(void **state) {
    oph_test *test = prepare(state, "");
    for (const struct sample *file = samples; file < samples + COUNT_OF(samples); file++) {
        char data[1024];
        size_t bytes = read_file(file->path, data, sizeof data);
        /* So little could be the start of a text of any kind. */
        size_t unknown = strstr(file->path, ".gz") ? 2 : data[1] == 'd' ? strlen("\\data\\") : 0;
        for (size_t kept = 0; kept <= bytes; kept++) {
            oph_assert_error(try_sample(test, file, data, kept),
                             kept == bytes ? OPH_OK : OPH_BAD_FILE,
                             !kept            ? "is empty"
                             : kept < unknown ? scratch_path
                                              : "is truncated");
        }
    }
}

static void any_damaged_byte_loads_or_is_blamed_on_the_file(void **state) {
    oph_test *test = prepare(state, "");
    for (const struct sample *file = samples; file < samples + COUNT_OF(samples); file++) {
        char data[1024];
        size_t bytes = read_file(file->path, data, sizeof data);
        for (size_t at = 0; at < bytes; at++) {
            data[at] = (char)~data[at];
            oph_error *error = try_sample(test, file, data, bytes);
            data[at] = (char)~data[at];
            oph_assert_error(error, oph_error_code(error), scratch_path);
        }
    }
}

static void each_allocation_may_fail(void **state) {
    static const char utf16[] = {'\xff', '\xfe', '0', 0};
    oph_test *test = prepare(state, "");
    write_scratch(utf16, sizeof utf16);
    const char *embedded = "filename = \"" SEED("binary/vector.fst") "\"";
    const char *closure = "a, b, c, y = fst.OpenFstEpsilonClosure(h, states)";
    const char *arcs = "a, b, c, d, y = fst.OpenFstStateArcs(h, states)";
    model graphs[] = {
        {"filename = \"" SEED("gzip/pruned.arpa.gz") "\"", closure, INTS(1, 2), INTS(1)},
        {"filename = \"" SEED("gzip/const.fst.gz") "\"", arcs, INTS(0), INTS(1)},
        {"filename = \"" SEED("binary/ngram.fst") "\"", arcs, INTS(0), INTS(1)},
        {"filename = \"" SEED("archive/stlist.far") "\", key = \"second\"", arcs, INTS(0), INTS(1)},
        {"filename = \"" SEED("lexicon/homophones") "\", isymbols = " EXAMPLE("phones.txt"), arcs,
         INTS(0), INTS(1)},
        {example_files, "y = fst.OpenFstLabelsToSymbols(h, labels)", INTS(0), INTS(1)},
        {embedded, "y, a, b, c = fst.OpenFstArcs(h, states, labels)", INTS(0), INTS(1)},
        {scratch_file, "y = fst.OpenFstScores<num_labels = 4>(h, states)", INTS(0), INTS(1)},
    };
    for (size_t i = 0; i < COUNT_OF(graphs); i++) {
        assert_true(oph_test_fail_each_allocation(test, try_model, &graphs[i]) > 10);
    }
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        oph_unit_test(each_item_alone_equals_its_place_in_a_batch),
        oph_unit_test(transition_takes_the_first_arc_stays_on_zero_and_misses),
        oph_unit_test(arcs_gives_repeated_labels_and_real_epsilons),
        oph_unit_test(backoff_adds_the_weights_on_its_way),
        oph_unit_test(a_cycle_of_backoff_arcs_is_an_error),
        oph_unit_test(a_state_out_of_range_is_an_error),
        oph_unit_test(wrong_attributes_and_missing_tables_are_errors),
        oph_unit_test(symbols_go_through_either_table),
        oph_unit_test(the_description_tells_of_repeats_and_epsilons),
        oph_unit_test(threads_share_a_large_batch),
        oph_unit_test(every_truncation_is_refused),
        oph_unit_test(any_damaged_byte_loads_or_is_blamed_on_the_file),
        oph_unit_test(each_allocation_may_fail),
    };
    is_isolated = count > 1 && strcmp(arguments[1], "--isolate") == 0;
    /* A worker that the host has no memory to serve is killed, which tests/host/worker tries. */
    if (is_isolated) cmocka_set_skip_filter("each_allocation_may_fail");
    int descriptor = mkstemp(scratch_path);
    if (descriptor < 0 || close(descriptor) != 0) return EXIT_FAILURE;
    (void)snprintf(scratch_file, sizeof scratch_file, "filename = \"%s\"", scratch_path);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return unlink(scratch_path) != 0 || failures;
}
