/* What libophost exports for the Python package, the bridges and the tools of its own release. It
 * follows the rules of <ophost/host.h>, but is not installed, and may change in any release. */
#ifndef OPHOST_UNINSTALLED_HOST_PRIVATE_H
#define OPHOST_UNINSTALLED_HOST_PRIVATE_H

#include <ophost/host.h>

#pragma GCC visibility push(default)

/* A flag of a host: as OPH_SESSION_NO_REWRITES, for all its sessions, inferences and lists of
 * steps. The bit is far from those that a later release will give to public flags. */
enum { OPH_HOST_NO_REWRITES = 1 << 30 };

/* ---- Plugins ---- */

/* From now on the host isolates every plugin that it loads, but for the shipped ones that it finds
 * for a model by itself. This can be done once. */
oph_error *oph_host_isolate(oph_host *host, const oph_worker_options *options);

/* For a handler of crashes in plugins that are not isolated; the host installs none. Writes, as
 * snprintf does, the model's file, the node, the op and the plugin that this thread is working for,
 * or "" if that is not known. A kernel is known only in a run that has a deadline. It takes no
 * lock. The host's own threads have a stack for a handler with SA_ONSTACK. */
uint64_t oph_running_op_format(char *text, uint64_t capacity);

/* If the error is that of a plugin that clashes with a loaded one, that library, which is borrowed
 * from the error; otherwise NULL. */
oph_library *oph_error_clashing_library(const oph_error *error);

/* Gives new sessions the ops of an unloaded library again, with the code and the worker that it
 * has. So a host can take turns between two that clash, such as one file isolated and not. */
oph_error *oph_host_restore_plugin(oph_host *host, oph_library *library);

/* Tells `visit` how many bytes each live generation of a plugin holds through oph_allocate, in this
 * process or in its worker. Those that were unloaded or replaced count while they have a user. The
 * description lasts until `visit` returns. [the calling thread] */
void oph_host_measure_plugins(oph_host *host,
                              void (*visit)(void *user_data, const oph_library_info *plugin,
                                            uint64_t bytes),
                              void *user_data);

/* Each domain that a model imports, and then those of its functions; NULL past the last. It lasts
 * as long as the graph. */
const char *oph_graph_imported_domain(const oph_graph *graph, int64_t index);

/* ---- Gradient ops ---- */

/* What an argument of a gradient op is, to the op that it serves. */
enum {
    OPH_MATCH_NOTHING = 0, /* it is optional, and is left out */
    OPH_MATCH_INPUT = 1,
    OPH_MATCH_OUTPUT = 2,
    OPH_MATCH_OUTPUT_GRADIENT = 3,
    OPH_MATCH_INPUT_GRADIENT = 4
};

typedef struct oph_match {
    int32_t kind;
    int32_t index; /* among the inputs, or the outputs, in the signature of the op */
} oph_match;

/* Fills `matches` for each input of `gradient` and then each output, which are paired by name
 * with the arguments of `op`. The two may be of different plugins. */
oph_error *oph_op_match_gradient(const oph_op_info *op, const oph_op_info *gradient,
                                 oph_match *matches);

/* ---- Devices ---- */

/* Queues a copy on a stream of the embedder's, between dense numeric tensors of one size, of which
 * one is in host memory. It has finished with that one when it returns, so a copy to the host waits
 * for the stream. A stream that is being captured is refused. */
oph_error *oph_host_copy_on_stream(oph_host *host, void *stream, const oph_tensor *to,
                                   const oph_tensor *from);

/* Call this before releasing a value on a device that another library's streams may still be
 * using. Its memory is then not used again until the device's work is done. */
void oph_value_mark_exported(oph_value *value);

/* As oph_parameter_assign with no copy: it retains `value`, to which nobody writes afterwards. So
 * an output of a session with OPH_SESSION_KEEP_ON_DEVICE becomes the next value where it is. */
oph_error *oph_parameter_assign_value(oph_parameter *parameter, oph_value *value);

/* ---- States ---- */

/* Whether an op has taken it as `mut`, or it has been restored. */
int32_t oph_resource_has_changed(const oph_tensor *handle);

/* A flag of oph_session_restore_state: leave a shared resource alone if the state has it unchanged,
 * or as it was last restored. So pickles of a session can be loaded again and again, and set
 * nothing back. */
enum { OPH_STATE_JOIN_SHARED = 2 };

#pragma GCC visibility pop

#endif
