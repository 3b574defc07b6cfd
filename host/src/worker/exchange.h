/* An exchange: one message of a request on a channel, the upcalls that follow, and the reply.
 *
 * Begin it, write to its message, run it, read the reply from its message, and end it. Each of
 * these steps but the first passes on the error of the one before. */
#ifndef OPHOST_WORKER_EXCHANGE_H
#define OPHOST_WORKER_EXCHANGE_H

#include "worker/message.h"
#include "worker/request.h"

struct exchange {
    struct request *request;
    enum request_kind kind;
    struct connection *connection;
    struct message message;
    oph_code code; /* that the callback returned */

    /* For upcalls, by the kind of request. */
    const struct plugin_proxy *loading;
    size_t *rooms;                    /* by output: where the worker writes its numbers */
    struct resource_proxy *reloading; /* whose loading op is running again */
    int64_t reloaded_token;

    size_t start; /* of the next message. What the host wrote before it stays in use. */
    uint32_t sequence;
    int64_t start_time;
    int64_t progress_time; /* when it was last seen to poll */
    oph_code stop_code;    /* set once the run must stop, and so is `kill_time` */
    int64_t kill_time;
};

MUST_USE oph_error *exchange_begin(struct request *request, enum request_kind kind,
                                   struct exchange *exchange);

/* Says whether the callback ran and succeeded, so that there is a reply to read. */
bool exchange_run(struct exchange *exchange, oph_error **out_error);

/* Kills the worker if what was read from it was malformed. */
MUST_USE oph_error *exchange_end(struct exchange *exchange, oph_error *error);

/* The same for making an object, where the callback's failure is an error too. */
MUST_USE oph_error *exchange_end_checked(struct exchange *exchange, oph_error *error);

/* Kills the worker for what this call did, such as "wrote past an output". */
COLD MUST_USE NON_NULL oph_error *exchange_kill(struct exchange *exchange, const char *reason);

/* Turns from reading an upcall's arguments to writing its results, unless those were malformed. */
bool exchange_start_answer(struct exchange *exchange);

#endif
