/* Ops that crash only on just the right call, so that a crash shows that a call was repeated. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ophost/plugin.h>

static oph_code load(oph_call *call) {
    FILE *file = fopen(oph_string_attribute(call, 0), "re");
    if (!file) return oph_fail(call, OPH_NOT_FOUND, "no file");
    int letter = fgetc(file);
    (void)fclose(file);
    if (letter == '!') abort();
    char *instance = malloc(1);
    if (!instance) return OPH_OUT_OF_MEMORY;
    *instance = (char)letter;
    return oph_output_resource(call, 0, instance);
}

static oph_code make_new(oph_call *call) {
    char *instance = malloc(1);
    return instance ? oph_output_resource(call, 0, instance) : OPH_OUT_OF_MEMORY;
}

static void destroy(oph_call *call, void *instance) {
    (void)call;
    free(instance);
}

static oph_code crash_if(int condition) {
    if (condition) abort();
    return OPH_OK;
}

static oph_code look_up(oph_call *call) {
    return crash_if(*(char *)oph_input_resource(call, 0) == 'k' && !oph_input(call, 1) &&
                    oph_int_attribute(call, 0) == 3 && call->thread_count == 3);
}

static oph_code read_words(oph_call *call) {
    const oph_string *words = oph_strings(oph_input(call, 0));
    return crash_if(words[0].length == 0 && words[1].length == oph_int_attribute(call, 0) &&
                    memcmp(words[1].data, "caf\xc3\xa9", 5) == 0);
}

static oph_code join(oph_call *call) {
    return crash_if(call->input_count == 3 && oph_count(oph_input(call, 1)) == 0 &&
                    oph_i64(oph_input(call, 2))[1] == 9);
}

static oph_code crash(oph_call *call) {
    return crash_if(call != NULL);
}

static oph_code succeed(oph_call *call) {
    oph_i64(oph_output(call, 0))[0] = 2;
    return OPH_OK;
}

static oph_code prepare(oph_call *call, int64_t input, const oph_tensor *value) {
    (void)input, (void)value;
    return oph_allocate_prepared(call, 1) ? OPH_OK : OPH_OUT_OF_MEMORY;
}

static oph_code use_prepared(oph_call *call) {
    return crash_if(call->prepared[1] && oph_i64(oph_input(call, 1))[0] == 4);
}

static oph_code trust_malloc(oph_call *call) {
    void *volatile memory = malloc((size_t)256 << 20);
    crash_if(!memory);
    free(memory);
    return succeed(call);
}

#define OP(...) (&(const oph_op){.size = sizeof(oph_op), .signature = __VA_ARGS__})

static const oph_op *const ops[] = {
    OP("Load<file: path, container: string = \"\", shared_name: string = \"\">() -> "
       "(handle: resource<picky.Letter>)",
       .compute = load),
    OP("LookUp<n: int = 0>(handle: resource<picky.Letter>, absent?: int64[], x: int64[]) -> "
       "(y: int64[M], same?: resource<picky.Letter>)",
       .compute = look_up),
    OP("New() -> (handle: resource<picky.Letter>)", .compute = make_new, .flags = OPH_OP_EFFECT),
    OP("Use(handle: resource<picky.Letter>) -> (y: int64[])", .compute = crash),
    OP("Words<length: int>(words: string[2]) -> (y: string[2])", .compute = read_words),
    OP("Join(xs: int64...[N]) -> (ys: int64...[N])", .compute = join),
    OP("Old(x: int64[]) -> (y: int64[])", .compute = crash, .since = 2),
    OP("Old(x: int64[]) -> (y: int64[])", .compute = succeed, .since = 4),
    OP("Packed(x: int64[], w: int64[]) -> (y: int64[])", .compute = use_prepared,
       .prepare = prepare),
    OP("Greedy(x: int64[]) -> (y: int64[])", .compute = trust_malloc),
    NULL,
};

static const oph_resource_type *const types[] = {
    &(const oph_resource_type){sizeof(oph_resource_type), "picky.Letter", .destroy = destroy},
    NULL};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_plugin plugin = {sizeof plugin, "picky", ops, .resource_types = types};
    (void)api;
    return &plugin;
}
