/* Runs an example through a real session, with guarded inputs and outputs. */
#ifndef OPHOST_CHECK_TRIAL_H
#define OPHOST_CHECK_TRIAL_H

#include "examples/example.h"
#include "monitor/heap.h"
#include "outcome.h"

/* What the graph says of its inputs. */
enum declaration {
    DECLARE_SHAPES,
    DECLARE_NAMED_DIMENSIONS, /* each is named after its size, as "n3" */
    DECLARE_RANKS,
    DECLARE_DTYPES,
    DECLARE_NOTHING,
    DECLARATION_COUNT
};

/* Which tensors are constants, which `prepare` sees. If all were, the node would be folded. */
enum constants { NO_CONSTANTS, CONSTANTS_BUT_FIRST, CONSTANTS_BUT_LAST };

struct trial_options {
    enum declaration declaration;
    enum constants constants;
    bool shared;        /* a loading op gets a shared_name, in the container "" */
    bool is_supporting; /* it makes or fills a resource for the example that is being checked */
    bool is_reused;     /* on made-up inputs, even if its example is a sample */
    int64_t threads;    /* zero means one */
    const char *device; /* where the node must run; NULL means the CPU */
    const char *domain; /* of a twin to run in the op's place, or NULL */
    int64_t version;    /* of the op's domain; zero means the op's `since` */
};

/* A session of one node, and a runner of it. */
struct trial {
    const struct subject *subject;
    const struct example *example;
    struct trial_options options;
    oph_graph *graph;
    oph_session *session;
    oph_runner *runner;
    const struct operand *outputs[MOST_OPERANDS]; /* those that are asked for */
    struct block *output_blocks[MOST_OPERANDS];
    int output_count;
};

/* The inputs of a run, which several threads may share. */
struct feed {
    const struct example *example;
    oph_tensor views[MOST_OPERANDS];
    oph_value *handles[MOST_OPERANDS]; /* those that it made */
    struct block *blocks;
};

/* Adds the inputs, the node and its outputs, each of which has a prime after its name. Of the trial
 * it reads only the subject, the example and the options. */
oph_error *trial_build_graph(const struct trial *trial, oph_graph *graph);

/* Each object must be closed, also after an error. */
oph_error *trial_open(struct trial *trial, const struct subject *subject,
                      const struct example *example, struct trial_options options);
oph_error *trial_open_twin(struct trial *twin, const struct trial *trial); /* on its session */

/* Replaces its session with another of the same graph, which shares what `prepare` has made. */
oph_error *trial_open_session(struct trial *trial);
void trial_close(struct trial *trial);

/* A handle that the example does not have is new, from a session of its maker that has closed
 * since. */
oph_error *feed_open(struct feed *feed, const struct subject *subject,
                     const struct example *example);
void feed_close(struct feed *feed);

/* Puts the numbers of an example with the same shapes in the memory that the feed has. */
void feed_overwrite(struct feed *feed, const struct example *example);

/* The feed's example must have the same operands as the trial's. `outcome` may be NULL, and must
 * otherwise be cleared, also after an error. */
oph_error *trial_run(struct trial *trial, const struct feed *feed, struct outcome *outcome);

/* The same, on a feed of `example` that lasts just for the run. */
oph_error *trial_run_example(struct trial *trial, const struct example *example,
                             struct outcome *outcome);

/* Opens, runs and closes. */
oph_error *trial_once(const struct subject *subject, const struct example *example,
                      struct trial_options options, struct outcome *outcome);

/* Fails the check if the host has caught the op breaking its contract. */
void require_no_fault(const oph_error *error);

/* Whether a run gave an error, which is released. An op may refuse what was made up for it, if it
 * says why; any other error fails the check. */
bool is_refusal(const struct example *example, oph_error *error);

/* Fails the check if a run that worked before gave an error `when` something changed. An op with an
 * effect may have its reasons, so there it gives up. */
void require_success(const struct example *example, oph_error *error, const char *when);

#endif
