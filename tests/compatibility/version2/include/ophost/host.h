/* The ophost embedding API: load plugins, build or read graphs, and run them.
 *
 * A function that can fail returns an oph_error, which the caller releases, or NULL on success.
 * After a failure its `out_` arguments are NULL, and every object is as it was. The caller releases
 * each object that it gets through an `out_` argument; other arguments and results are borrowed
 * unless stated. Objects may be released in any order, and releasing NULL does nothing. One that
 * has a `retain` function is counted. The library never prints, aborts or exits.
 *
 * Objects are opaque. Options and descriptions are sized structs, as in <ophost/tensor.h>; NULL
 * options mean the defaults. Descriptions are read-only, and may have flags that this header does
 * not name. Unless stated, any function may be called from any thread. */
#ifndef OPHOST_HOST_H
#define OPHOST_HOST_H

#include <ophost/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#pragma GCC visibility push(default)
#endif

typedef struct oph_error oph_error;         /* a code and a message */
typedef struct oph_host oph_host;           /* plugins, containers and threads */
typedef struct oph_library oph_library;     /* one generation of a loaded plugin */
typedef struct oph_value oph_value;         /* a counted tensor or handle */
typedef struct oph_parameter oph_parameter; /* a tensor that can be assigned between runs */
typedef struct oph_graph oph_graph;         /* a model, a function or the body of a loop */
typedef struct oph_inference oph_inference; /* the inferred types of a graph's values */
typedef struct oph_session oph_session;     /* a checked graph, ready to run */
typedef struct oph_runner oph_runner;       /* one thread's bindings and buffers for a session */
typedef struct oph_caller oph_caller;       /* calls a session from any number of threads */
typedef struct oph_npy oph_npy;             /* an open .npy file */
typedef struct oph_ledger oph_ledger;       /* a snapshot of the live resources */

/* The library's version, such as "1.1.0". Like the names of codes and types, it lasts for good. */
const char *oph_version(void);

/* ---- Errors ---- */

oph_code oph_error_code(const oph_error *error);       /* OPH_OK for NULL */
const char *oph_error_message(const oph_error *error); /* lasts as long as the error */
void oph_error_release(oph_error *error);
const char *oph_code_name(oph_code code); /* "unknown code" if it is not one of ours */

/* NULL, unless the host caught an op breaking its contract: then a few words that name the fault,
 * such as "unwritten output". Other inputs would not mend that. They last for good. */
const char *oph_error_fault(const oph_error *error);

/* Attaches an object, such as an exception, to the failure that an embedder's own op has just
 * recorded with oph_fail. `release` runs once: when the error is released, or at once if there is
 * none to take the object. [the callback's thread] */
void oph_call_set_cause(oph_call *call, void *cause, void (*release)(void *cause));

/* The object attached with that `release` function, or NULL. It is borrowed from the error. */
void *oph_error_cause(const oph_error *error, void (*release)(void *cause));

/* ---- Hosts ---- */

/* Flags of a host. */
enum {
    /* Map a hidden copy of each plugin, so that its file can be overwritten or deleted, and let
     * oph_host_load_plugin replace a plugin whose file has changed. */
    OPH_HOST_RELOAD = 1,
    /* Never look for the plugin of a domain that is not loaded. */
    OPH_HOST_NO_SEARCH = 2
};

typedef struct oph_host_options {
    uint64_t size;
    uint64_t flags;
    int64_t threads; /* the default for sessions; zero means one per processor */
    /* Folders, separated by colons, to search for plugins before OPHOST_PLUGIN_PATH. */
    const char *plugin_path;
    /* Both or neither. `alignment` is a power of two, at most 64. They are called from any thread,
     * until the last object of the host has been released. */
    void *(*allocate)(void *user_data, uint64_t bytes, uint64_t alignment);
    void (*free)(void *user_data, void *memory, uint64_t bytes);
    /* Gets one line, with no newline. Without a logger, lines are dropped. [as `allocate`] */
    void (*log)(void *user_data, int32_t level, const char *message);
    void *user_data;
    /* Asked for the plugin of a domain that no folder has. Writes its path as snprintf does, and
     * returns the length, or zero if there is none. [as `allocate`] */
    uint64_t (*find_plugin)(void *user_data, const char *domain, char *path, uint64_t capacity);
} oph_host_options;

/* The options and their strings are copied. */
oph_error *oph_host_create(const oph_host_options *options, oph_host **out_host);

/* Closes the host: clears its containers, and logs a warning for each resource that is still
 * held. Its sessions and values go on working, and the rest goes with the last of them. */
void oph_host_release(oph_host *host);

/* ---- Plugins ---- */

/* Loads a plugin, all or nothing. `plugin` is a path if it has a slash or ends in ".so", and
 * otherwise a domain to search for. Loading a file again, or a copy of it, gives the same library,
 * unless the host has OPH_HOST_RELOAD and the file has changed: then new sessions get the new code,
 * and the old goes with its last user. `out_library` may be NULL. */
oph_error *oph_host_load_plugin(oph_host *host, const char *plugin, oph_library **out_library);

/* Registers the embedder's own ops, as if a plugin called `name` had returned `plugin`. The
 * descriptors and their strings are copied; their code and user data must last until its last user
 * has gone. `out_library` may be NULL. */
oph_error *oph_host_register_plugin(oph_host *host, const char *name, const oph_plugin *plugin,
                                    oph_library **out_library);

/* Takes the library's ops away from new sessions. Its code stays until its last user has gone.
 * Unloading it again, or after a reload replaced it, does nothing. */
oph_error *oph_host_unload_plugin(oph_host *host, oph_library *library);

/* A library keeps its plugin mapped, but not registered. */
void oph_library_retain(oph_library *library);
void oph_library_release(oph_library *library);

/* Flags of an argument or attribute. */
enum { OPH_ARGUMENT_OPTIONAL = 1, OPH_ARGUMENT_VARIADIC = 2, OPH_ARGUMENT_MUTABLE = 4 };

typedef struct oph_argument_info {
    uint64_t size;
    const char *name;
    uint64_t flags;
    const char *type_variable; /* or NULL */
    const char *resource_type; /* or NULL */
    const oph_dtype *dtypes;   /* those that it takes */
    int64_t dtype_count;
    const char *const *dims; /* as written: "3", "N", "?" or "*S" */
    int64_t dim_count;       /* -1 if no shape was written */
} oph_argument_info;

typedef struct oph_attribute_info {
    uint64_t size;
    const char *name;
    uint64_t flags; /* OPH_ARGUMENT_OPTIONAL unless it is required */
    int64_t kind;
    const oph_attribute *default_value; /* or NULL */
} oph_attribute_info;

/* Beside the OPH_OP_ flags of <ophost/plugin.h>, what the host worked out, in bits 16 to 31. */
enum {
    OPH_OP_LOADS_RESOURCE = 1 << 16,
    OPH_OP_HAS_STATE = 1 << 17,
    OPH_OP_PREPARES = 1 << 18,
    OPH_OP_HAS_DEFINITION = 1 << 19 /* as a text, or through `define` */
};

typedef struct oph_op_info {
    uint64_t size;
    const char *domain;
    const char *name;
    int64_t since;
    uint64_t flags;
    const char *signature;
    const char *doc;      /* or "" */
    const char *gradient; /* or NULL */
    const char *samples;  /* or NULL */
    const oph_argument_info *const *inputs;
    int64_t input_count;
    const oph_argument_info *const *outputs;
    int64_t output_count;
    const oph_attribute_info *const *attributes;
    int64_t attribute_count;
    const char *definition; /* or NULL */
} oph_op_info;

typedef struct oph_library_info {
    uint64_t size;
    const char *path; /* absolute, or the name given to oph_host_register_plugin */
    const char *domain;
    int64_t domain_version;
    int64_t generation; /* 1, and one more with each reload */
    uint64_t flags;     /* OPH_PLUGIN_ flags */
    const oph_op_info *const *ops;
    int64_t op_count;
    const oph_resource_type *const *resource_types;
    int64_t resource_type_count;
    const oph_kernel *const *kernels;
    int64_t kernel_count;
    /* Why a reload may not give fresh code or data, such as STB_GNU_UNIQUE symbols; or NULL. */
    const char *reload_warning;
    const oph_device *const *devices;
    int64_t device_count;
} oph_library_info;

/* It lasts as long as the library. */
const oph_library_info *oph_library_describe(const oph_library *library);

/* ---- Isolation ---- */

/* An isolated plugin runs in a worker process, and gives the same results. If it crashes, exits, or
 * does not stop when its run must, the worker dies, and the next run starts another.
 *
 * The run at fault fails with OPH_CRASHED, or with the code for why it had to stop. Other runs in
 * that worker fail with OPH_UNAVAILABLE, and may be tried again; if no run is at fault, all fail
 * with OPH_CRASHED. From then on, whatever needs a resource or a state that the dead worker had
 * changed fails with OPH_STATE_LOST. */
typedef struct oph_worker_options {
    uint64_t size;
    uint64_t memory_limit; /* bytes of the worker's heap and data; zero means none */
    /* How long a kernel may go on once its run must stop; zero means 200 ms. */
    int64_t grace_microseconds;
    /* NULL, or a folder that exists. Each kernel's call that kills a worker is saved there, with
     * its inputs and a script that repeats it. */
    const char *save_crashes;
} oph_worker_options;

/* As oph_host_load_plugin, but the plugin is never mapped in this process. If it has a resource
 * type of the same name as an isolated plugin that is loaded, it joins that one's worker, whose
 * options stay. A plugin that has a device, or a kernel for one, is refused. */
oph_error *oph_host_load_isolated(oph_host *host, const char *plugin,
                                  const oph_worker_options *options, oph_library **out_library);

typedef struct oph_worker_info {
    uint64_t size;
    int64_t process_id; /* zero from a death until the next call */
    int64_t restart_count;
    uint64_t resident_bytes;
    /* After deaths in a row: how long it is until a worker may start. Runs wait meanwhile. */
    int64_t delay_microseconds;
    int64_t id;       /* the same for libraries that share the worker, and never reused */
    const char *name; /* the file name of its first plugin; it lasts as long as the library */
} oph_worker_info;

/* Says whether the library is isolated. If so, and `out_info` is not NULL, fills in as much of that
 * as its `size` covers. */
int32_t oph_library_describe_worker(const oph_library *library, oph_worker_info *out_info);

/* Runs nothing, and never waits. Fails with OPH_STATE_LOST if the session has lost a state or a
 * resource with a worker, and else with OPH_UNAVAILABLE while one of its workers may not start. */
oph_error *oph_session_check_workers(const oph_session *session);

/* ---- Devices ---- */

/* Checks that a device such as "cuda:1" exists, loading the plugin of its kind if need be, and
 * gives its DLPack type and index; either pointer may be NULL. The error lists the devices that
 * there are. Wherever a device is named, NULL and "" mean "cpu", and "cuda" means "cuda:0". */
oph_error *oph_host_find_device(oph_host *host, const char *device, int32_t *out_type,
                                int32_t *out_index);

/* Gives back the device memory that the host keeps for later use, for another library to have, and
 * lets go of all that finished work of oph_caller_enqueue needed. */
void oph_host_trim_devices(oph_host *host);

/* ---- Values ---- */

const char *oph_dtype_name(oph_dtype dtype);     /* "unknown" if it is not one of ours */
oph_dtype oph_dtype_from_name(const char *name); /* OPH_DTYPE_UNKNOWN likewise */

/* A tensor of zeros or empty strings. Numbers may be written to it until it is shared. */
oph_error *oph_value_create(oph_host *host, oph_dtype dtype, int32_t rank, const int64_t *shape,
                            oph_value **out_value);

/* A dense copy of any view, with its strings, on `device` (NULL is host memory); for a handle, a
 * new reference. Here and as an input, a view on a device must be dense, and whatever writes it
 * must have finished or be ordered before the device plugin's streams. */
oph_error *oph_value_copy(oph_host *host, const oph_tensor *tensor, const char *device,
                          oph_value **out_value);

/* The view lasts as long as the value. */
const oph_tensor *oph_value_tensor(const oph_value *value);
void oph_value_retain(oph_value *value);
void oph_value_release(oph_value *value);

/* Both write as snprintf does, and return the length of the whole text. A type reads
 * "float32[N, 3]", "float32[]" (a scalar), "float32[...]" (rank unknown) or "resource<fst.Fst>". A
 * handle reads "<fst.Fst #1: 3 states, 2 arcs>", and any other tensor as its type. */
uint64_t oph_type_format(const oph_type *type, char *text, uint64_t capacity);
uint64_t oph_tensor_format(const oph_tensor *tensor, char *text, uint64_t capacity);

/* Read NumPy's .npy format from a file or from memory, and write it. A file appears under its name
 * only when it is whole. */
oph_error *oph_value_load(oph_host *host, const char *path, oph_value **out_value);
oph_error *oph_value_parse(oph_host *host, const void *data, uint64_t bytes, oph_value **out_value);
oph_error *oph_tensor_save(oph_host *host, const oph_tensor *tensor, const char *path);

typedef struct oph_npy_info {
    uint64_t size;
    const oph_tensor *layout; /* no data; its `strides` give the order of the file's elements */
    int64_t element_bytes;
} oph_npy_info;

/* Reads a .npy file in parts, for one that is too large to load, on one thread at a time. The
 * description lasts until the file is released. */
oph_error *oph_npy_open(oph_host *host, const char *path, oph_npy **out_file);
const oph_npy_info *oph_npy_describe(const oph_npy *file);
void oph_npy_release(oph_npy *file);

/* Copies `count` elements in the file's order, from `first` on, to memory aligned as for numbers of
 * their type, or to 4 bytes for strings. Numbers come in native byte order, and strings as UTF-8
 * padded with zeros. */
oph_error *oph_npy_read(oph_npy *file, int64_t first, int64_t count, void *elements);

/* ---- Parameters ---- */

/* A parameter holds a copy of `initial`, and keeps its type and shape for good. */
oph_error *oph_parameter_create(oph_host *host, const oph_tensor *initial,
                                oph_parameter **out_parameter);

/* Runs that have started keep the old value. The copy of a tensor on a device stays there, and
 * keeps that device's plugin loaded. */
oph_error *oph_parameter_assign(oph_parameter *parameter, const oph_tensor *tensor);

/* The current value in host memory, which the caller releases and never writes to. One on a device
 * is downloaded once. If that fails, oph_parameter_read gives NULL. */
oph_error *oph_parameter_fetch(oph_parameter *parameter, oph_value **out_value);
oph_value *oph_parameter_read(oph_parameter *parameter);
void oph_parameter_retain(oph_parameter *parameter);
void oph_parameter_release(oph_parameter *parameter);

/* ---- Resources ---- */

/* Forgets the shared resources in a container. Runs and handles keep theirs, and the next run that
 * needs one loads it again. */
void oph_host_clear_container(oph_host *host, const char *container);

/* Saves the resource of a handle as a uint8 vector, which has its type's name, a version and a
 * checksum. A type with no `save` gives OPH_UNSUPPORTED. */
oph_error *oph_resource_save(const oph_tensor *handle, oph_value **out_state);

/* Gives the resource a state that one of its type saved, in this process or another. That also
 * mends one that was lost with its worker, if a loading op made it. */
oph_error *oph_resource_restore(const oph_tensor *handle, const void *data, uint64_t bytes);

typedef struct oph_resource_info {
    uint64_t size;
    int64_t id; /* never reused in a host */
    const char *type;
    int64_t type_version;
    const char *container;
    const char *name;    /* its shared_name, or "" */
    const char *creator; /* the node and op that made it */
    const char *description;
    uint64_t bytes;
    const char *device;
    /* How many references each kind of holder has. */
    int64_t container_references;
    int64_t session_references;
    int64_t run_references;
    int64_t handle_references;
    int64_t plugin_references;
    const char *holders; /* the same in words, with the plugins that retained it */
} oph_resource_info;

typedef struct oph_ledger_info {
    uint64_t size;
    const oph_resource_info *const *resources; /* the live ones, oldest first */
    int64_t resource_count;
    int64_t created_count; /* resources, since the host was created */
    int64_t destroyed_count;
    int64_t state_count;   /* live per-node states */
    int64_t session_count; /* live sessions */
    int64_t library_count; /* live generations of plugins, retired ones included */
} oph_ledger_info;

/* Not for use in a kernel that holds a mutable resource, which it would wait for. The description
 * lasts as long as the ledger, which keeps no resource alive. */
oph_error *oph_ledger_create(oph_host *host, oph_ledger **out_ledger);
const oph_ledger_info *oph_ledger_describe(const oph_ledger *ledger);
void oph_ledger_release(oph_ledger *ledger);

/* ---- Graphs ---- */

/* A graph is built by one thread. Values are named, as in ONNX, and nodes may come in any order.
 * It is frozen, and may be shared between threads, once another graph, an inference or a session
 * uses it. Names and types that it is given are copied. `name` may be NULL. */
oph_error *oph_graph_create(oph_host *host, const char *name, oph_graph **out_graph);
void oph_graph_retain(oph_graph *graph);
void oph_graph_release(oph_graph *graph);

/* A NULL type is unknown until the value is bound or inferred. An input that shares its name with
 * a constant takes that constant when it is not fed. */
oph_error *oph_graph_add_input(oph_graph *graph, const char *name, const oph_type *type);
oph_error *oph_graph_add_output(oph_graph *graph, const char *name, const oph_type *type);

/* Promises the type of any other value. It is checked when inferred, and again at run time. */
oph_error *oph_graph_declare(oph_graph *graph, const char *name, const oph_type *type);

/* The graph retains the value, which nobody may write to afterwards, or the parameter. */
oph_error *oph_graph_add_constant(oph_graph *graph, const char *name, oph_value *value);
oph_error *oph_graph_add_parameter(oph_graph *graph, const char *name, oph_parameter *parameter);

/* The parameter of that name in the graph itself, borrowed; or NULL. */
oph_parameter *oph_graph_find_parameter(const oph_graph *graph, const char *name);

typedef struct oph_node {
    uint64_t size;
    const char *domain;        /* NULL, "" and "ai.onnx" are ONNX's own */
    const char *op;            /* the name of an op or of a function */
    const char *name;          /* for messages; may be NULL */
    const char *const *inputs; /* NULL or "" leaves an optional one out */
    int64_t input_count;
    const char *const *outputs; /* likewise */
    int64_t output_count;
    const oph_attribute *const *attributes; /* a body sees the names of the graphs around it */
    int64_t attribute_count;
    /* Where it must run; NULL or "" leaves that to the session. For a function, If, Loop or Scan,
     * it is the default for the nodes inside. */
    const char *device;
} oph_node;

/* Copies the node, and retains the graphs among its attributes. */
oph_error *oph_graph_add_node(oph_graph *graph, const oph_node *node);

/* A graph of this node alone, to infer or run one op. The node's inputs and outputs name the
 * graph's own. `input_types` is NULL, or has a type or NULL for each input of the node. */
oph_error *oph_graph_create_op(oph_host *host, const oph_node *node,
                               const oph_type *const *input_types, oph_graph **out_graph);

/* Makes `body` callable as the op `domain`.`name` anywhere in this model. Each use gets its own
 * inference and kernel state. A function sees no outer names. The graph retains `body`. */
oph_error *oph_graph_add_function(oph_graph *graph, const char *domain, const char *name,
                                  oph_graph *body);

/* Sets the version of a domain, as ONNX's opset_import does. A domain with no version gets the
 * newest that is loaded, and is saved with it. */
oph_error *oph_graph_import(oph_graph *graph, const char *domain, int64_t version);

/* Makes each path attribute of the model that is written as `path` name the absolute `target`
 * instead, as when its files have been moved. Saving still writes `path`. */
oph_error *oph_graph_redirect_path(oph_graph *graph, const char *path, const char *target);

/* Reads ONNX: the text syntax if the name ends in ".onnxtxt", and otherwise binary. */
oph_error *oph_graph_load(oph_host *host, const char *path, oph_graph **out_graph);

enum { OPH_FORMAT_ONNX = 0, OPH_FORMAT_ONNX_TEXT = 1 };

/* Reads a model in memory. Paths and external data are found from `folder`; with NULL, paths are
 * found from the current folder and external data is refused. */
oph_error *oph_graph_parse(oph_host *host, const void *data, uint64_t bytes, int32_t format,
                           const char *folder, oph_graph **out_graph);

/* Flags for saving. */
enum { OPH_SAVE_EXTERNAL_DATA = 1 }; /* put large tensors beside the model, as past 2 GiB */

/* Write binary ONNX, to a file or to a uint8 vector. Types and versions that the graph leaves
 * open are inferred first. A file appears under its name only when it is whole. */
oph_error *oph_graph_save(oph_graph *graph, const char *path, uint64_t flags);
oph_error *oph_graph_serialize(oph_graph *graph, oph_value **out_bytes);

/* ---- Inference ---- */

/* Flags of a value. */
enum {
    OPH_VALUE_INPUT = 1,
    OPH_VALUE_OUTPUT = 2,
    OPH_VALUE_CONSTANT = 4, /* with OPH_VALUE_INPUT: it has a default */
    OPH_VALUE_PARAMETER = 8,
    OPH_VALUE_MUTABLE = 16 /* a fed or loaded handle that some node may take as `mut` */
};

typedef struct oph_value_info {
    uint64_t size;
    const char *name;
    const oph_type *type;
    uint64_t flags;
    /* As a shape function sees it: the model's hints are left out, and each size of an input that
     * varies is a name in the sense of oph_dim. */
    const oph_type *inferred;
} oph_value_info;

/* Nodes, at any depth, that an op with OPH_OP_REPLACES_DEFINITION computes in one step. */
typedef struct oph_rewrite_info {
    uint64_t size;
    const oph_op_info *op;
    const char *const *nodes; /* the name of each, or else that of its first output */
    int64_t node_count;
} oph_rewrite_info;

/* What a graph holds, apart from the insides of its bodies and functions. */
typedef struct oph_graph_info {
    uint64_t size;
    const char *name;
    const oph_value_info *const *inputs;
    int64_t input_count;
    const oph_value_info *const *outputs;
    int64_t output_count;
    const oph_value_info *const *values; /* every named value, in the order of computation */
    int64_t value_count;
    const oph_node *const *nodes; /* as written */
    int64_t node_count;
    oph_library *const *libraries; /* every plugin that it needs; borrowed */
    int64_t library_count;
    const char *const *paths; /* as written in path attributes, also of bodies and functions */
    int64_t path_count;
    /* For each node, the values that it reads beside its inputs, as a body does. Each list ends in
     * NULL. */
    const char *const *const *captures;
    const oph_rewrite_info *const *rewrites; /* in the order of computation */
    int64_t rewrite_count;
} oph_graph_info;

/* Checks a graph and infers its types, without loading its resources or looking for its devices. */
oph_error *oph_graph_infer(oph_graph *graph, oph_inference **out_inference);

/* It lasts as long as the inference. */
const oph_graph_info *oph_inference_describe(const oph_inference *inference);
void oph_inference_release(oph_inference *inference);

/* ---- Sessions ---- */

/* Flags of a session. */
enum {
    /* Its containers are its own, and go with it: no other session shares a resource with it by
     * name, and oph_host_clear_container passes it by. */
    OPH_SESSION_OWN_CONTAINERS = 1,
    /* Outputs stay on the device that computed them, instead of coming back to host memory. They
     * are complete when the run returns, and cannot be bound or allocated by the embedder. */
    OPH_SESSION_KEEP_ON_DEVICE = 2,
    /* A run fails if it contradicts a shape that the model's file declares for an output or an
     * inner value. Otherwise those are hints: the run wins, and the session logs one warning. */
    OPH_SESSION_STRICT_SHAPES = 4,
    /* No op replaces the nodes that spell out its definition. */
    OPH_SESSION_NO_REWRITES = 8
};

typedef struct oph_session_options {
    uint64_t size;
    int64_t threads;       /* for one run, the caller included; zero means the host's default */
    uint64_t memory_limit; /* bytes of tensors and scratch memory in all runners; zero means none */
    int64_t deadline_microseconds; /* for each run; zero means none */
    uint64_t flags;
    /* For the nodes that name no device. Those with no kernel for it run on the CPU. */
    const char *device;
} oph_session_options;

/* Checks and plans the graph, creates its kernel states and loads its resources. */
oph_error *oph_session_create(oph_graph *graph, const oph_session_options *options,
                              oph_session **out_session);

/* A session that shares this one's plans, weights, containers and memory limit. It has fresh kernel
 * states, and a new instance of each private resource that some node takes as `mut`. The other
 * private resources are shared. */
oph_error *oph_session_fork(oph_session *session, oph_session **out_fork);

/* It lasts as long as the session. */
const oph_graph_info *oph_session_describe(const oph_session *session);

/* Runs the session; any number of threads may do so at once.
 *
 * With `input_names` NULL, inputs come in the graph's order, and a NULL one is not fed. Views may
 * be strided. With `output_names` NULL this is a full run: it gives the graph's outputs, which
 * must be `output_count` in number, and runs every node that has an effect. Otherwise it gives any
 * named values, and runs only what they need. The caller releases each output. */
oph_error *oph_session_run(oph_session *session, const char *const *input_names,
                           const oph_tensor *const *inputs, int64_t input_count,
                           const char *const *output_names, oph_value **out_outputs,
                           int64_t output_count);

/* Flags for saving and restoring a session's state. */
enum {
    /* In saving, pass over what has changed but cannot be saved, instead of failing with
     * OPH_UNSUPPORTED. Restoring leaves those resources as they are. */
    OPH_STATE_SKIP_UNSAVABLE = 1
};

/* Saves the resources of the session's loading nodes, as a uint8 vector. `inputs` is NULL, or has a
 * handle or NULL for each input of the graph, and those resources are saved too. A kernel's own
 * state cannot be saved, and counts as changed once its node has run. A run that is in progress may
 * be caught between two of its nodes. */
oph_error *oph_session_save_state(oph_session *session, const oph_tensor *const *inputs,
                                  uint64_t flags, oph_value **out_state);

/* Gives those resources the state that a session of the same model saved: all of them, or none. It
 * fails with OPH_UNSUPPORTED if a kernel's own state has changed, since that would stay. */
oph_error *oph_session_restore_state(oph_session *session, const oph_tensor *const *inputs,
                                     uint64_t flags, const void *data, uint64_t bytes);

/* Makes every run of the session that is in progress fail with OPH_CANCELLED. */
void oph_session_cancel(oph_session *session);

/* Runners and runs in progress keep what they need. */
void oph_session_retain(oph_session *session);
void oph_session_release(oph_session *session);

/* ---- Runners ---- */

/* One step of a plan: a node, or a copy between devices, whose op is "Copy". */
typedef struct oph_step_info {
    uint64_t size;
    const char *node; /* its name, or else that of its first output */
    const char *domain;
    const char *op;
    int64_t depth;             /* how many bodies of If, Loop and Scan lie around it */
    int64_t start_nanoseconds; /* on CLOCK_MONOTONIC */
    int64_t end_nanoseconds;
    const char *const *output_names;
    const oph_tensor *const *outputs; /* NULL for one that was not computed */
    int64_t output_count;
    const char *device;
    const char *source_device; /* of a copy; otherwise NULL */
} oph_step_info;

/* Tells `visit` of each step of a full run with `device` as the default and inputs in host memory,
 * and of a body's steps after their node. They have no times and no `outputs`. A step lasts until
 * `visit` returns. [the calling thread] */
oph_error *oph_graph_list_steps(oph_graph *graph, const char *device,
                                void (*visit)(void *user_data, const oph_step_info *step),
                                void *user_data);

/* The callbacks run on the thread that called oph_runner_run, and what they are given lasts until
 * they return. `user_data` must outlive the runner. */
typedef struct oph_runner_options {
    uint64_t size;
    const char *const *output_names; /* as in oph_session_run; NULL means a full run */
    int64_t output_count;
    int64_t deadline_microseconds; /* zero means the session's */
    /* Gives the memory, aligned to the element size, for each numeric output that is not bound, in
     * each run; NULL fails the run, unless the output is empty. If a kernel allocates an output
     * twice, the last answer counts. `like` has the dtype and shape. */
    void *(*allocate_output)(void *user_data, int64_t output, const oph_tensor *like);
    /* Polled about every 20 ms, between nodes and in oph_cancelled; nonzero cancels the run. */
    int32_t (*interrupted)(void *user_data);
    /* Told of each step that ran, whose outputs may be on a device. Loop bodies then run on one
     * thread, and the run waits for its devices after each step. */
    void (*observe)(void *user_data, const oph_step_info *step);
    void *user_data;
} oph_runner_options;

/* A runner is used by one thread at a time. Once it is warm, a run with unchanged shapes and
 * bound outputs allocates nothing. */
oph_error *oph_runner_create(oph_session *session, const oph_runner_options *options,
                             oph_runner **out_runner);
void oph_runner_release(oph_runner *runner);

/* Binds input `index` of the graph until it is bound again; NULL unbinds it. The view is copied,
 * but the data is read in each run, so it (or the handle) must outlive those runs. A view that is
 * not dense, or is on a device that the session does not use, is copied here, once. A view that is
 * refused leaves the input unbound, so that no run takes the old data for the new. */
oph_error *oph_runner_bind_input(oph_runner *runner, int64_t index, const oph_tensor *tensor);

/* Makes runs write output `index` of the runner to a dense numeric buffer of the caller's, which
 * overlaps no other binding; NULL unbinds it. A result of another type or shape is an error. */
oph_error *oph_runner_bind_output(oph_runner *runner, int64_t index, const oph_tensor *tensor);

/* Runs with the current bindings. After a failure the runner can run again. */
oph_error *oph_runner_run(oph_runner *runner);

/* After a run that succeeded: a view of output `index`, which lasts until the next run or binding;
 * otherwise NULL. The runner holds a handle in it until then. */
const oph_tensor *oph_runner_output(const oph_runner *runner, int64_t index);

/* The same as a value of the caller's own; a large tensor is not copied. The runner lets go of a
 * handle that is taken. */
oph_error *oph_runner_take_output(oph_runner *runner, int64_t index, oph_value **out_value);

/* Makes the run in progress, or else the next one, fail with OPH_CANCELLED. [any thread, and
 * signal handlers] */
void oph_runner_cancel(oph_runner *runner);

/* ---- Callers ---- */

/* The callbacks run on the thread of the call, and get that call's `user_data`. */
typedef struct oph_caller_options {
    uint64_t size;
    const char *const *output_names; /* as in oph_session_run; NULL means a full run */
    int64_t output_count;
    /* Both as in oph_runner_options. */
    void *(*allocate_output)(void *user_data, int64_t output, const oph_tensor *like);
    int32_t (*interrupted)(void *user_data);
    /* Called after a run that succeeded, to read outputs that are not in your own memory. Until it
     * returns, the runner may be given to oph_runner_output and oph_runner_take_output alone. */
    void (*receive)(void *user_data, oph_runner *runner);
} oph_caller_options;

/* A caller is for calling one op, or a whole model, with new tensors each time. For one op, make
 * its session from oph_graph_create_op. The caller retains the session. No call may be in progress
 * when it is released. */
oph_error *oph_caller_create(oph_session *session, const oph_caller_options *options,
                             oph_caller **out_caller);
void oph_caller_release(oph_caller *caller);

/* Runs once. Any number of threads may do so at once, and so may a kernel. `inputs` has a view, or
 * NULL, for each input of the graph. `outputs` has a buffer as for oph_runner_bind_output, or NULL,
 * for each output; with an `output_count` of zero, none has a buffer. Afterwards the caller holds
 * no handle, and never touches that memory again. With the shapes of the last call, nothing is
 * inferred and no lock is taken. */
oph_error *oph_caller_call(oph_caller *caller, const oph_tensor *const *inputs, int64_t input_count,
                           const oph_tensor *const *outputs, int64_t output_count, void *user_data);

/* The same for a session with one device, on a stream of the embedder's. It queues the work and
 * returns, and the memory that it is given must be valid in that stream's order. Numeric outputs
 * are on the device, and so are numeric inputs but for scalars and a kernel's `host_inputs`. A node
 * that would need the device's data on the CPU is an error.
 *
 * Resources and scratch memory are kept until the work is done, and releasing the caller waits for
 * it. If the stream is being captured, they are kept while it can be replayed, and those resources
 * cannot be changed. What a replay would not repeat, such as an effect, is refused. */
oph_error *oph_caller_enqueue(oph_caller *caller, void *stream, const oph_tensor *const *inputs,
                              int64_t input_count, const oph_tensor *const *outputs,
                              int64_t output_count, void *user_data);

/* ---- Watch points ---- */

/* A value that a run has reached. Inside a function or a body, its name starts with that of the
 * node's first output and a slash. Handles are not watched. */
typedef struct oph_watch_point {
    uint64_t size;
    const char *name;
    const char *kind; /* "input", "constant", "parameter" or "computed" */
    /* The node that computed it, or that first reads a constant or parameter; or else NULL. */
    const char *node;
    const char *domain;
    const char *op;
    const char *body; /* if it is stacked by step, the name of the body that it is in; or NULL */
    const oph_tensor *tensor; /* in host memory */
} oph_watch_point;

typedef struct oph_watch_options {
    uint64_t size;
    /* Names, or patterns as fnmatch takes them, each of which must match. None means all. */
    const char *const *patterns;
    int64_t pattern_count;
    /* NULL, or a folder that exists. Each run saves a .npy file for each value, and watch.json. */
    const char *folder;
    /* NULL, or told of each value as it appears, and of those in loops when the run ends. The point
     * lasts until it returns. [the thread that called oph_runner_run] */
    void (*visit)(void *user_data, const oph_watch_point *point);
    void *user_data;
} oph_watch_options;

/* A runner that also computes the watched values, whether or not its outputs need them, and runs
 * as an observed one does. A value that cannot be saved fails the run. Other runners of the session
 * are no slower for it. */
oph_error *oph_runner_create_watched(oph_session *session, const oph_runner_options *options,
                                     const oph_watch_options *watch, oph_runner **out_runner);

#if defined(__GNUC__)
#pragma GCC visibility pop
#endif

#ifdef __cplusplus
}
#endif

#endif
