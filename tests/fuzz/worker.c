/* Fuzzes the host's reading of what a worker sends. No process is spawned: the input is the worker.
 *
 * Its first byte chooses a model. Each message is then a count and as many numbers. A number is a
 * signed byte, or ESCAPE and eight bytes. Once the input has run out, every callback succeeds. */
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "capped_host.h"
#include "model_harness.h"
#include "worker/description.h"

enum { ESCAPE = -128, FUZZES_DESCRIPTION = 0x80, SOME_TOKEN = 2 };

#define MODEL(nodes)                                                                               \
    "<ir_version: 10, opset_import: [\"risky\" : 1]>"                                              \
    "g (string[N] words, int64 n) => (y) <float x = {1}, float[1] w = {2}> { " nodes " }"

static const char *const models[] = {
    MODEL("y = risky.Repeat(words, n)"),
    MODEL("y, again = risky.CountUp(n)"),
    MODEL("h = risky.Load<shared_name = \"s\">()  m = risky.AddOne(h)  y = risky.Pass(h)"),
    MODEL("y = risky.Held()"),
    MODEL("y = risky.New()"),
    MODEL("t = risky.Tick()  y = risky.Weigh(x, w)"),
    MODEL("s = risky.Repeat(words, n)  t = risky.Pass(n)  y = risky.Repeat(words, t)"),
};

static const oph_library *real_plugin;
static const uint8_t *next, *end;
static bool fuzzes_description, is_alive;

/* ---- The worker ---- */

int __wrap_posix_spawn(pid_t *out_id);
int __wrap_posix_spawn(pid_t *out_id) {
    /* No second process is started, since the host would wait before a fourth. */
    if (!next) return 1;
    *out_id = INT32_MAX;
    is_alive = true;
    return 0;
}

static void die(void) {
    is_alive = false;
    next = end = NULL;
}

ssize_t __wrap_sendmsg(int socket, const struct msghdr *message);
ssize_t __wrap_sendmsg(int socket, const struct msghdr *message) {
    (void)socket;
    if (((const struct order *)message->msg_iov->iov_base)->kind != ORDER_OPEN_CHANNEL) die();
    return sizeof(struct order);
}

int __wrap_kill(void);
int __wrap_kill(void) {
    die();
    return 0;
}

int __wrap_waitid(idtype_t type, id_t id, siginfo_t *ending);
int __wrap_waitid(idtype_t type, id_t id, siginfo_t *ending) {
    (void)type;
    ending->si_pid = is_alive ? 0 : (pid_t)id;
    ending->si_code = CLD_KILLED;
    ending->si_status = SIGKILL;
    return 0;
}

static void put_fuzzed(struct message *message) {
    for (int count = *next++; count > 0 && next < end; count--) {
        int64_t number = (int8_t)*next++; /* NOLINT(*-signed-char-misuse,cert-str34-c) */
        if (number == ESCAPE && end - next >= 8) memcpy(&number, next, 8), next += 8;
        put_number(message, number);
    }
}

enum channel_status __wrap_channel_wait(struct channel *channel, int64_t wait, size_t *out_end);
enum channel_status __wrap_channel_wait(struct channel *channel, int64_t wait, size_t *out_end) {
    (void)wait;
    if (!is_alive) return CHANNEL_SILENT;
    struct message message = {.channel = channel, .at = channel->ours->end};
    bool is_loading = *(int64_t *)(channel->memory + CHANNEL_START) == REQUEST_LOAD;
    channel->theirs->begun_sequence = channel->sent;
    if (next < end && (!is_loading || fuzzes_description)) {
        put_fuzzed(&message);
    } else {
        const int64_t reply[] = {UPCALL_REPLY, OPH_OK, false, SOME_TOKEN, 0};
        for (size_t i = 0; i < sizeof reply / sizeof *reply; i++) put_number(&message, reply[i]);
        if (is_loading) description_write(&message, real_plugin);
    }
    *out_end = message.at;
    return CHANNEL_READY;
}

/* ---- The host ---- */

static void run(oph_host *host, const char *model) {
    const oph_tensor words = {
        .data = &(oph_string){"word", 4}, .dtype = OPH_STRING, .rank = 1, .shape = &(int64_t){1}};
    const oph_tensor count = {.data = &(int64_t){2}, .dtype = OPH_INT64};
    oph_graph *graph = NULL;
    oph_session *session = NULL;
    if (succeeded(oph_graph_parse(host, model, strlen(model), OPH_FORMAT_ONNX_TEXT, NULL, &graph)))
        (void)succeeded(oph_session_create(graph, NULL, &session));
    for (int i = 0; session && i < 2; i++) {
        oph_value *output = NULL;
        oph_ledger *ledger = NULL;
        if (succeeded(oph_session_run(session, NULL, (const oph_tensor *[]){&words, &count}, 2,
                                      NULL, &output, 1)))
            touch(oph_value_tensor(output));
        (void)succeeded(oph_ledger_create(host, &ledger));
        oph_ledger_release(ledger);
        oph_value_release(output);
    }
    oph_session_release(session);
    oph_graph_release(graph);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static oph_host *other_host;
    if (!other_host &&
        !(succeeded(oph_host_create(NULL, &other_host)) &&
          succeeded(oph_host_load_plugin(other_host, RISKY, (oph_library **)&real_plugin))))
        report("the plugin does not load", "");
    if (!size) return 0;
    next = data + 1;
    end = data + size;
    fuzzes_description = *data & FUZZES_DESCRIPTION;

    oph_host *host = capped_host_create();
    oph_library *library = NULL;
    if (succeeded(oph_host_load_isolated(host, BORROWER, NULL, &library)))
        run(host, models[(*data & ~FUZZES_DESCRIPTION) % (sizeof models / sizeof *models)]);
    /* What a plugin has retained lasts as long as its worker, as it does in the host's process. */
    die();
    oph_library_describe_worker(library, &(oph_worker_info){.size = sizeof(oph_worker_info)});
    oph_library_release(library);
    capped_host_release(host);
    return 0;
}
