/* The plugins that descriptions may name, and the nodes that are in use. */
#include "nodes.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "description.h"

struct added {
    struct added *next;
    const bridge_plugin *plugin;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct added *plugins;
static struct node *nodes;

BRIDGE_HOLD_OVER_FORK(lock)

bridge_error *oph_jax_add_plugin(const bridge_plugin *plugin) {
    struct added *added = malloc(sizeof *added);
    if (!added) return oph_bridge_no_memory();
    pthread_mutex_lock(&lock);
    *added = (struct added){plugins, plugin};
    plugins = added;
    pthread_mutex_unlock(&lock);
    return NULL;
}

static const bridge_op *find_op(const struct description *description) {
    pthread_mutex_lock(&lock);
    const struct added *added = plugins;
    pthread_mutex_unlock(&lock);
    for (; added; added = added->next) {
        for (int64_t i = 0; i < added->plugin->info->op_count; i++) {
            const bridge_op *op = &added->plugin->ops[i];
            if (op->info->since == description->version &&
                strcmp(op->info->name, description->name) == 0 &&
                strcmp(op->info->domain, description->domain) == 0)
                return op;
        }
    }
    return NULL;
}

/* ---- One node ---- */

static void destroy(struct node *node) {
    if (!node) return;
    oph_bridge_node_release(node->node);
    free(node->inputs);
    free(node);
}

static int64_t list_ports(struct port *ports, const oph_argument_info *const *arguments,
                          int64_t argument_count, int64_t positions, const bool *present) {
    int64_t count = 0;
    for (int64_t i = 0; i < positions; i++)
        if (present[i])
            ports[count++] = (struct port){i, bridge_argument_at(arguments, argument_count, i)};
    return count;
}

static bridge_error *open_node(struct node *node, struct description *description) {
    bridge_node_spec *spec = &description->spec;
    spec->flags = BRIDGE_CALLER_ENDS_IDS;
    if (!(spec->op = find_op(description)))
        return oph_bridge_error(OPH_NOT_FOUND,
                                "the program needs version %" PRId64 " of %s%s%s; first pass a "
                                "plugin that has it to ophost.jax.load_op_library",
                                description->version, BRIDGE_OP_NAME(description));
    BRIDGE_TRY(oph_bridge_node_create(spec, &node->node));
    const oph_op_info *op = node->op = spec->op->info;
    size_t positions = (size_t)(spec->input_count + spec->output_count);
    if (!(node->inputs = calloc(positions + 1, sizeof(struct port)))) return oph_bridge_no_memory();
    node->references = op->flags & OPH_OP_HAS_STATE ? 1 : 0; /* which is never released */
    node->input_positions = spec->input_count;
    node->input_count =
        list_ports(node->inputs, op->inputs, op->input_count, spec->input_count, spec->has_input);
    node->outputs = node->inputs + node->input_count;
    node->output_count = list_ports(node->outputs, op->outputs, op->output_count,
                                    spec->output_count, spec->has_output);
    if (node->input_count + node->output_count <= BRIDGE_MAX_FORMALS)
        node->plain_caller = oph_bridge_node_plain_caller(node->node);
    return NULL;
}

static bridge_error *fill(struct node *node, const int64_t *words, size_t count) {
    if (count) memcpy(node->words, words, count * sizeof *words);
    node->word_count = count;
    node->plain_call.node = node;
    struct description description;
    bridge_error *error = description_read(node->words, count, &description);
    if (!error) error = open_node(node, &description);
    description_free(&description);
    return error;
}

/* ---- The table ---- */

/* Takes a reference to the node with these words, which is `spare` if there is no other. */
static struct node *find_or_add(const int64_t *words, size_t count, struct node *spare) {
    pthread_mutex_lock(&lock);
    struct node *node = nodes;
    while (node && (node->word_count != count || memcmp(node->words, words, count * 8) != 0))
        node = node->next;
    if (!node && spare) {
        spare->next = nodes;
        node = nodes = spare;
    }
    if (node) node->references++;
    pthread_mutex_unlock(&lock);
    return node;
}

/* A node is made outside the lock, since its op's `create` may take long. */
bridge_error *nodes_acquire(const int64_t *words, size_t count, struct node **out_node) {
    if ((*out_node = find_or_add(words, count, NULL))) return NULL;
    struct node *spare = calloc(1, sizeof *spare + count * sizeof *words);
    if (!spare) return oph_bridge_no_memory();
    bridge_error *error = fill(spare, words, count);
    if (!error) *out_node = find_or_add(words, count, spare);
    if (*out_node != spare) destroy(spare);
    return error;
}

void nodes_release(struct node *node) {
    if (!node) return;
    pthread_mutex_lock(&lock);
    const bool is_last = !--node->references;
    struct node **link = &nodes;
    while (is_last && *link != node) link = &(*link)->next;
    if (is_last) *link = node->next;
    pthread_mutex_unlock(&lock);
    if (is_last) destroy(node);
}

bridge_error *oph_jax_run(const int64_t *words, size_t count, const oph_tensor *inputs,
                          void *(*allocate)(void *, int64_t, const oph_tensor *)) {
    struct node *node = NULL;
    BRIDGE_TRY(nodes_acquire(words, count, &node));
    const bridge_outputs outputs = {.allocate = allocate};
    bridge_error *error = oph_bridge_node_run(node->node, inputs, &outputs);
    nodes_release(node);
    return error;
}
