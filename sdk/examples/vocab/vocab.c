/* A plugin with a resource: a vocabulary that is read from a word list, and maps words to ids. */
#include <ophost/plugin.h>

#include "word_list.h"

/* ---- The resource ---- */

static void destroy_vocabulary(oph_call *call, void *instance) {
    struct vocabulary *vocabulary = instance;
    oph_free(call, vocabulary->text);
    oph_free(call, vocabulary->entries);
    oph_free(call, vocabulary);
}

static void describe_vocabulary(oph_call *call, const void *instance, char *text, uint64_t size) {
    (void)call;
    (void)snprintf(text, size, "%" PRId64 " words", ((const struct vocabulary *)instance)->count);
}

static const oph_resource_type vocabulary_type = {
    .size = sizeof(oph_resource_type),
    .name = "vocab.Vocabulary",
    .flags = OPH_RESOURCE_THREAD_SAFE, /* it never changes */
    .destroy = destroy_vocabulary,
    .describe = describe_vocabulary,
};

/* ---- The ops ---- */

static oph_code load(oph_call *call) {
    struct vocabulary *vocabulary = oph_allocate(call, sizeof *vocabulary);
    if (!vocabulary) return OPH_OUT_OF_MEMORY;
    *vocabulary = (struct vocabulary){0};
    const oph_code code = read_word_list(call, oph_string_attribute(call, 0), vocabulary);
    if (code == OPH_OK) return oph_output_resource(call, 0, vocabulary); /* the host owns it now */
    destroy_vocabulary(call, vocabulary);
    return code;
}

static const oph_op load_op = {
    .size = sizeof(oph_op),
    .signature = "Load<filename: path, container: string = \"\", shared_name: string = \"\">()"
                 " -> (vocabulary: resource<vocab.Vocabulary>)",
    .doc = "Reads a list of words, one on each line. The first has the id 0.",
    .compute = load,
    .samples = "[{\"files\": {\"filename\": \"the\\ncat\\nsat\\n\"}}]",
};

static oph_code look_up(oph_call *call) {
    const struct vocabulary *vocabulary = oph_input_resource(call, 0); /* borrowed */
    const oph_tensor *words = oph_input(call, 1);
    int64_t *ids = oph_i64(oph_output(call, 0));
    for (int64_t i = 0, n = oph_count(words); i < n; i++)
        ids[i] = find_id(vocabulary, oph_strings(words)[i], oph_int_attribute(call, 0));
    return OPH_OK;
}

static const oph_op look_up_op = {
    .size = sizeof(oph_op),
    .signature = "LookUp<unknown: int = -1>(vocabulary: resource<vocab.Vocabulary>,"
                 " words: string[*S]) -> (ids: int64[*S])",
    .doc = "Gives the id of each word, or `unknown`.",
    .compute = look_up,
};

/* The number of words depends on the data, so the kernel allocates its output. */
static oph_code tokenize(oph_call *call) {
    const struct vocabulary *vocabulary = oph_input_resource(call, 0);
    oph_string text = {oph_input(call, 1)->data, oph_count(oph_input(call, 1))};
    int64_t count = 0;
    for (oph_string rest = text; rest.length > 0 && take_word(&rest).length > 0;) count++;
    const oph_tensor *ids = oph_allocate_output(call, 0, 1, &count);
    if (!ids) return OPH_OUT_OF_MEMORY;
    for (int64_t i = 0; i < count; i++)
        oph_i64(ids)[i] = find_id(vocabulary, take_word(&text), oph_int_attribute(call, 0));
    return OPH_OK;
}

static const oph_op tokenize_op = {
    .size = sizeof(oph_op),
    .signature = "Tokenize<unknown: int = -1>(vocabulary: resource<vocab.Vocabulary>,"
                 " text: uint8[N]) -> (ids: int64[?])",
    .doc = "Splits UTF-8 bytes at white space, and gives the id of each word, or `unknown`.",
    .compute = tokenize,
    .samples = "[{\"inputs\": {\"text\": [99, 97, 116, 32, 120]}}]",
};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_op *const ops[] = {&load_op, &look_up_op, &tokenize_op, NULL};
    static const oph_resource_type *const resource_types[] = {&vocabulary_type, NULL};
    static const oph_plugin plugin = {
        .size = sizeof(oph_plugin),
        .domain = "vocab",
        .ops = ops,
        .resource_types = resource_types,
        .flags = OPH_PLUGIN_UNLOADABLE,
    };
    (void)api;
    return &plugin;
}
