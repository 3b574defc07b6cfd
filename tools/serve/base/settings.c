/* The server's command line, and its token. */
#include "settings.h"

#include <ctype.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "common/number_option.h"
#include "uninstalled/encoding.h"

#define TOKEN_VARIABLE "OPHOST_SERVE_TOKEN"
#define DEFAULT_ADDRESS "127.0.0.1"

/* How the help calls each kind of number. */
#define COUNT_WORD "N"
#define BYTES_WORD "BYTES"
#define SECONDS_WORD "SECONDS"
#define NUMBER_OPTION(field, option, kind, lowest, highest, fallback, help)                        \
    {option, 0, false, kind##_WORD, help " (default " fallback ")"},

const command serve_description = {
    .name = "serve",
    .summary = "Serve a folder of models over HTTP, with the Open Inference Protocol.",
    .details = "Models are DIR/NAME/model.onnx or model.onnxtxt, or lie in DIR/NAME/VERSION.\n"
               "Plugins are DIR/plugins/*.so. SIGHUP loads both again, and SIGTERM drains.\n"
               "Loading over HTTP needs a token, from --token-file or " TOKEN_VARIABLE ".\n"
               "BYTES may end in K, M or G, for powers of 1,024.",
    .operands = {"DIR"},
    .options = {{"address", 0, false, "IP", "where to listen (default " DEFAULT_ADDRESS ")"},
                {"token-file", 0, false, "FILE", "holds the token for load and unload"},
                {"protect-inference", 0, false, NULL, "need the token for all but health checks"},
                {"log-requests", 0, false, NULL, "also log the requests that succeed"},
                {"strict-shapes", 0, false, NULL, "fail a run if a declared shape is wrong"},
                {"no-rewrites", 0, false, NULL, "let no op replace the nodes of its definition"},
                ISOLATION_OPTIONS,
                NUMBER_SETTINGS(NUMBER_OPTION)},
};

enum { TOKEN_FILE_CAPACITY = 4 * TOKEN_CAPACITY };

/* Keeps the one word in `text`. */
static bool take_token(const char *text, size_t length, char *token, problem *why) {
    size_t at = starts_with_magic(text, length, "\xef\xbb\xbf") ? 3 : 0;
    size_t used = 0;
    for (bool ended = false; at < length; at++) {
        unsigned char byte = (unsigned char)text[at];
        ended |= used && isspace(byte);
        if (isspace(byte)) continue;
        if (ended || !isgraph(byte) || used == TOKEN_CAPACITY - 1)
            return problem_set(why, "a token is one word of at most %d visible ASCII characters",
                               TOKEN_CAPACITY - 1);
        token[used++] = (char)byte;
    }
    token[used] = '\0';
    return used || problem_set(why, "the token is empty");
}

static bool decode_token(const char *data, size_t length, char *token, problem *why) {
    const char *advice = compression_advice(data, length);
    if (advice) return problem_set(why, "the file %s", advice);
    if (!starts_with_utf16_mark(data, length)) return take_token(data, length, token, why);
    char text[2 * TOKEN_FILE_CAPACITY];
    return utf16_to_utf8(data, &length, text) ? take_token(text, length, token, why)
                                              : problem_set(why, "it is not valid UTF-16");
}

static bool read_token_file(const char *path, char *token, problem *why) {
    char text[TOKEN_FILE_CAPACITY];
    FILE *file = fopen(path, "rbe");
    if (!file) return problem_from_errno(why, "cannot open %s", path);
    size_t length = fread(text, 1, sizeof text, file);
    bool read = !ferror(file) || problem_from_errno(why, "cannot read %s", path);
    (void)fclose(file);
    return read && (decode_token(text, length, token, why) || problem_prefix(why, "%s: ", path));
}

static bool find_token(const char *path, char *token, problem *why) {
    if (path) return read_token_file(path, token, why);
    const char *text = getenv(TOKEN_VARIABLE);
    return !text || take_token(text, strlen(text), token, why) ||
           problem_prefix(why, TOKEN_VARIABLE ": ");
}

static int64_t processor_count(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE;
}

/* A small limit on runs should not refuse ordinary requests, nor those that were asked for. */
static int64_t default_request_bytes(const arguments *given, const server_settings *settings) {
    enum { LEAST_BYTES = 64 << 20, BODIES = 4 };
    int64_t bytes = settings->memory_bytes ? settings->memory_bytes : INT64_MAX;
    if (option_count(given, "body-size") && bytes < BODIES * settings->body_bytes)
        bytes = BODIES * settings->body_bytes;
    return bytes > LEAST_BYTES ? bytes : LEAST_BYTES;
}

static void derive_defaults(const arguments *given, server_settings *settings) {
    if (!settings->runs) settings->runs = processor_count();
    if (!settings->request_milliseconds)
        settings->request_milliseconds = 2 * settings->idle_milliseconds;
    if (!settings->request_bytes) settings->request_bytes = default_request_bytes(given, settings);
    if (settings->body_bytes > settings->request_bytes)
        settings->body_bytes = settings->request_bytes;
}

int settings_read(const arguments *given, server_settings *out_settings, problem *why) {
    const char *address = option_text(given, "address", 0);
    *out_settings = (server_settings){
        .folder = given->operands[0],
        .address = address ? address : DEFAULT_ADDRESS,
        .protects_inference = option_count(given, "protect-inference") > 0,
        .logs_requests = option_count(given, "log-requests") > 0,
        .has_strict_shapes = option_count(given, "strict-shapes") > 0,
        .rewrites = option_count(given, "no-rewrites") == 0,
    };
#define DESCRIBE(field, option, kind, lowest, highest, fallback, help)                             \
    {option, fallback, NUMBER_##kind, lowest, highest, &out_settings->field},
    const number_option numbers[] = {NUMBER_SETTINGS(DESCRIBE)};
#undef DESCRIBE
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        if (!number_option_read(given, &numbers[i], why)) return STATUS_USAGE;
    if (!isolation_read(given, &out_settings->isolation, why)) return STATUS_USAGE;
    derive_defaults(given, out_settings);

    if (!find_token(option_text(given, "token-file", 0), out_settings->token, why))
        return STATUS_FAILURE;
    if (!out_settings->protects_inference || *out_settings->token) return STATUS_SUCCESS;
    problem_set(why, "--protect-inference needs --token-file or " TOKEN_VARIABLE);
    return STATUS_USAGE;
}
