/* What the host and a worker say to each other. Both come from one build, so this is no stable
 * format.
 *
 * A request runs one callback of a plugin. While it runs, the worker makes an upcall for each table
 * function that needs the host, and the host answers it. A reply ends the request. The host stays
 * the only one that counts references, takes locks and fills containers.
 *
 * A token is a number that stands for an object in the worker. The host only stores it and sends it
 * back. The worker names a resource by its id, which the host looks up. */
#ifndef OPHOST_WORKER_PROTOCOL_H
#define OPHOST_WORKER_PROTOCOL_H

#include <stdint.h>

#define WORKER_PROGRAM "ophost-worker"

/* A request starts with its kind and the thread's floating-point mode, and a reply with
 * UPCALL_REPLY, the callback's code, and whether the worker refused it memory. "A node" is what
 * op_proxy_begin writes, and "a resource" is the tokens of a plugin and an instance with the index
 * of the type between them. */
enum request_kind {
    REQUEST_LOAD,           /* see plugin_proxy.c */
    REQUEST_UNLOAD,         /* a token */
    REQUEST_MEASURE_PLUGIN, /* a token -> a number */
    REQUEST_INFER,          /* a node, whether to `define`, and each argument's type -> its text */
    REQUEST_CREATE,         /* a node -> a token */
    REQUEST_DESTROY,        /* a node */
    REQUEST_PREPARE,        /* a node, an index and a tensor -> a token */
    REQUEST_FREE_PREPARED,  /* a token */
    REQUEST_COMPUTE,        /* a node, inputs and outputs -> the strings and handles among those */
    REQUEST_DESTROY_RESOURCE, /* a resource */
    REQUEST_DESCRIBE,         /* a resource -> zero and a string */
    REQUEST_MEASURE,          /* a resource -> a number and an empty string */
    REQUEST_SAVE,             /* a resource -> bytes */
    REQUEST_RESTORE,          /* a resource, a version and bytes */
    REQUEST_KIND_COUNT
};

/* All but the first three carry the arguments and the results of the table function so named. */
enum upcall_kind {
    UPCALL_REPLY,
    UPCALL_READ_CODE, /* -> the bytes of the plugin that is being loaded */
    UPCALL_MISUSE,    /* a misuse, and the id of its resource or zero */
    UPCALL_FAIL,
    UPCALL_LOG,
    UPCALL_SHAPE_TEXT,
    UPCALL_ALLOCATE_OUTPUT,
    UPCALL_INPUT_CONSTANT,
    UPCALL_INPUT_VALUES,
    UPCALL_SET_OUTPUT_DTYPE,
    UPCALL_SET_OUTPUT_SHAPE,
    UPCALL_SET_OUTPUT_VALUES,
    UPCALL_OUTPUT_RESOURCE,
    UPCALL_RETAIN,
    UPCALL_RELEASE,
    UPCALL_LOAD_RESOURCE,
    UPCALL_KIND_COUNT
};

/* Calls of the table that the worker knows to be wrong. The host makes them too, for its message.
 */
enum misuse {
    MISUSE_DEVICE_SCRATCH,
    MISUSE_UPLOAD,
    MISUSE_ALLOCATE_PREPARED, /* outside `prepare`, or a second time */
    MISUSE_WRITE_STATE,       /* outside `save` */
    MISUSE_FOREIGN_INSTANCE
};

/* How an input or an output of a kernel is sent. */
enum argument_form {
    FORM_ABSENT,
    FORM_DATA,     /* an input's tensor; or an output's type, and room if it holds numbers */
    FORM_NO_DATA,  /* a type alone, as of an output that the kernel must allocate */
    FORM_HANDLE,   /* a number, as below */
    FORM_PREPARED, /* the token of a prepared input */
    FORM_ALIAS     /* an output's type; its data is that of input 0 */
};

/* A handle goes to the worker as a number, which the plugin gets as its oph_resource pointer. It is
 * the token of an instance in that worker, which is even, or else this. */
static inline int64_t foreign_handle(int64_t id) {
    return id << 1 | 1;
}

/* ---- The control socket, which is the worker's descriptor CONTROL_SOCKET ---- */

enum { CONTROL_SOCKET = 3 };

enum order_kind {
    ORDER_OPEN_CHANNEL, /* with the descriptor of its memory */
    ORDER_ABANDON,      /* report where the channel's thread is, and die */
    ORDER_QUIT
};

struct order {
    int32_t kind;
    int32_t channel;
};

enum { NO_CHANNEL = -1, REPORT_TEXT_BYTES = 1000 };

/* What a worker sends as it dies. */
struct report {
    int32_t channel;              /* whose call did it, or NO_CHANNEL */
    int32_t signal;               /* or zero */
    char text[REPORT_TEXT_BYTES]; /* a backtrace, or the cause */
};

#endif
