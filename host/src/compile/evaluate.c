/* Evaluating ops on constants. */
#include "compile/evaluate.h"

#include "base/clock.h"
#include "base/running.h"
#include "compile/build.h"

/* ---- The budget ---- */

enum {
    BASE_BYTES = 64 << 20,
    BYTES_PER_DATA_BYTE = 4, /* room to make float32 of each 8-bit weight */
    /* An op may make this much more than the elements that it was given. Larger results are cheaper
     * to compute in a buffer that is reused, and must count against the session's memory limit. */
    GROWTH_LIMIT = 1 << 20,
    KEPT_SCRATCH = 64 << 10,

    BASE_MICROSECONDS = 250000,
    LEAST_MICROSECONDS = 20000, /* a few ticks of the coarse clock */
    NANOSECONDS_PER_NODE = 4000,
    NANOSECONDS_PER_DATA_BYTE = 10,
    /* A kernel that waits uses no processor time, so at least a share of its wall time counts. */
    WALL_TIME_FACTOR = 10,
};

/* Charges the time since `coarse_time` was set. It counts the thread's own time, so that a busy
 * machine folds as much as an idle one; but that clock is a system call, so like a profiler it
 * reads it only when the coarse clock has ticked. */
static void charge_time(struct evaluator *evaluator) {
    int64_t elapsed = clock_coarse() - evaluator->coarse_time;
    if (!elapsed) return;
    int64_t used = clock_read(CLOCK_THREAD_CPUTIME_ID) - evaluator->thread_time;
    evaluator->coarse_time += elapsed;
    evaluator->thread_time += used;
    if (used < elapsed / WALL_TIME_FACTOR) used = elapsed / WALL_TIME_FACTOR;
    evaluator->nanoseconds_left -= used < elapsed ? used : elapsed;
}

static int32_t is_out_of_time(void *evaluator) {
    charge_time(evaluator);
    return ((struct evaluator *)evaluator)->nanoseconds_left <= 0;
}

void evaluator_init(struct evaluator *evaluator, struct program *program) {
    *evaluator = (struct evaluator){
        .program = program,
        .scratch_budget = {.host = program->arena.host},
        .workspace = {.stop = &evaluator->stop, .budget = &evaluator->scratch_budget, .threads = 1},
    };
}

void evaluator_free(struct evaluator *evaluator) {
    workspace_free(&evaluator->workspace);
}

void evaluator_allow(struct evaluator *evaluator, const oph_session_options *options,
                     int64_t node_count, uint64_t data_bytes) {
    uint64_t bytes = options ? options->memory_limit : 0;
    if (!bytes || bytes > BASE_BYTES) bytes = BASE_BYTES;
    evaluator->bytes_left = bytes + BYTES_PER_DATA_BYTE * data_bytes;
    evaluator->program->load_bytes = evaluator->bytes_left;

    int64_t microseconds = options ? options->deadline_microseconds : 0;
    if (!microseconds || microseconds > BASE_MICROSECONDS) microseconds = BASE_MICROSECONDS;
    if (microseconds < LEAST_MICROSECONDS) microseconds = LEAST_MICROSECONDS;
    evaluator->nanoseconds_left = 1000 * microseconds + NANOSECONDS_PER_NODE * node_count +
                                  NANOSECONDS_PER_DATA_BYTE * (int64_t)data_bytes;
}

static void start_charging(struct evaluator *evaluator) {
    if (!evaluator->thread_time) evaluator->thread_time = clock_read(CLOCK_THREAD_CPUTIME_ID);
    evaluator->coarse_time = clock_coarse();
    /* Only this thread calls the poll, so the kernel's other threads need a deadline. */
    stop_init(&evaluator->stop, 1 + WALL_TIME_FACTOR * evaluator->nanoseconds_left / 1000,
              is_out_of_time, evaluator);
    stop_start(&evaluator->stop);
    evaluator->scratch_budget.limit = evaluator->scratch_budget.used + evaluator->bytes_left + 1;
}

static void end_charging(struct evaluator *evaluator, oph_code outcome) {
    charge_time(evaluator);
    if (outcome == OPH_DEADLINE_EXCEEDED) evaluator->nanoseconds_left = 0;
    if (evaluator->scratch_budget.used > KEPT_SCRATCH) workspace_free(&evaluator->workspace);
}

uint64_t tensor_whole_bytes(const oph_tensor *tensor) {
    uint64_t bytes = (uint64_t)oph_bytes(tensor);
    int64_t count = tensor->dtype == OPH_STRING ? oph_count(tensor) : 0;
    for (int64_t i = 0; i < count; i++) bytes += (uint64_t)oph_strings(tensor)[i].length;
    return bytes;
}

/* The bytes of an input; or, if that is more, of as many elements of the first result. */
static uint64_t bytes_to_convert(const struct operation *operation, const oph_tensor *input) {
    const struct variable *result = operation->site.output_count ? operation->outputs[0] : NULL;
    const int64_t size = result ? oph_dtype_size(result->fact.type.dtype) : 0;
    const uint64_t own = tensor_whole_bytes(input), converted = (uint64_t)(oph_count(input) * size);
    return own > converted ? own : converted;
}

/* The most that the results of this op may take. */
static uint64_t allowed_bytes(const struct evaluator *evaluator,
                              const struct operation *operation) {
    const struct site *site = &operation->site;
    uint64_t bytes = GROWTH_LIMIT;
    for (int64_t i = 0; i < site->op->signature.attributes.count; i++)
        if (site->attributes[i] && site->attributes[i]->tensor)
            bytes += tensor_whole_bytes(site->attributes[i]->tensor);
    for (int64_t i = 0; i < site->input_count && bytes < evaluator->bytes_left; i++)
        if (operation->inputs[i])
            bytes += bytes_to_convert(operation, operation->inputs[i]->fact.constant);
    return bytes < evaluator->bytes_left ? bytes : evaluator->bytes_left;
}

/* ---- One op ---- */

struct evaluation {
    struct call call;
    const struct operation *operation;
    struct arena arena;
    oph_value **values;
    oph_tensor *tensors; /* what the kernel sees of them */
    uint64_t bytes_left;
};

static oph_error *give_up(void) {
    return error_new(OPH_LIMIT_EXCEEDED, "the node is left for the run");
}

static oph_error *charge_bytes(struct evaluation *evaluation, uint64_t bytes) {
    if (bytes > evaluation->bytes_left) return give_up();
    evaluation->bytes_left -= bytes;
    return NULL;
}

static oph_error *keep(struct evaluation *evaluation, int64_t output, oph_value *value) {
    NEED(arena_adopt(&evaluation->arena, &value->owner));
    evaluation->values[output] = value;
    evaluation->tensors[output] = value->tensor;
    return NULL;
}

static oph_error *allocate(struct call *call, int64_t output, int32_t rank, const int64_t *shape) {
    struct evaluation *evaluation = CONTAINER_OF(call, struct evaluation, call);
    const oph_type *type = &evaluation->operation->outputs[output]->fact.type;
    oph_dtype dtype = evaluation->tensors[output].dtype;
    size_t bytes = 0;
    TRY(shape_bytes(dtype, rank, shape, &bytes));
    if (!shapes_agree(type->rank, type->dims, rank, shape)) return give_up();
    TRY(charge_bytes(evaluation, bytes));
    oph_value *value = NULL;
    TRY(value_allocate(call_host(call), dtype, rank, shape, &value));
    return keep(evaluation, output, value);
}

static oph_error *alias_input(struct evaluation *evaluation, const oph_type *type) {
    oph_value *input = evaluation->operation->inputs[0]->constant;
    oph_tensor view = {
        .data = input->tensor.data, .rank = type->rank, .dtype = type->dtype, .shape = type->dims};
    if (!shape_is_known(type)) return give_up();
    TRY(shape_bytes(type->dtype, type->rank, type->dims, &(size_t){0}));
    if (!tensor_can_alias(&view, &input->tensor)) return give_up();
    oph_value *value = NULL;
    TRY(value_share(evaluation->arena.host, &view, &input->owner, &value));
    return keep(evaluation, 0, value);
}

static oph_error *prepare_output(struct evaluation *evaluation, int64_t output,
                                 const oph_type *type) {
    oph_dtype expected = evaluation->operation->outputs[output]->fact.type.dtype;
    if (!type->dtype || type->dtype == OPH_HANDLE || (expected && expected != type->dtype))
        return give_up();
    evaluation->tensors[output].dtype = type->dtype;
    if (output == 0 && op_has(evaluation->call.site->op, OPH_OP_ALIASES_INPUT))
        return alias_input(evaluation, type);
    return shape_is_known(type) ? allocate(&evaluation->call, output, type->rank, type->dims)
                                : NULL;
}

/* Infers as a run would, since the variables' types may be older than these constants. */
static oph_error *prepare_call(struct evaluation *evaluation, struct compute *out_compute) {
    const struct operation *operation = evaluation->operation;
    const struct site *site = &operation->site;
    struct call *call = &evaluation->call;
    struct inferring inferring;
    TRY(operation_infer_types(operation, call, NULL, &inferring));
    TRY(site_choose_kernel(site, inferring_types(&inferring, site), out_compute));
    /* A worker that ran past this budget would be killed, and other sessions would lose state. */
    if (out_compute->run && out_compute->library->worker) return give_up();

    struct arena *arena = &evaluation->arena;
    const oph_tensor **arguments =
        ARENA_NEW(arena, const oph_tensor *, site->input_count + site->output_count);
    evaluation->values = ARENA_NEW(arena, oph_value *, site->output_count);
    evaluation->tensors = ARENA_NEW(arena, oph_tensor, site->output_count);
    call->base.prepared = ARENA_NEW(arena, const void *, site->input_count);
    NEED(arguments && evaluation->values && evaluation->tensors && call->base.prepared);
    call->base.inputs = arguments;
    call->base.outputs = arguments + site->input_count;
    for (int64_t i = 0; i < site->input_count; i++)
        if (operation->inputs[i]) arguments[i] = operation->inputs[i]->fact.constant;
    for (int64_t i = 0; i < site->output_count; i++) {
        if (!operation->outputs[i]) continue;
        arguments[site->input_count + i] = &evaluation->tensors[i];
        TRY(prepare_output(evaluation, i, &inferring.outputs[i]->fact.type));
    }
    return NULL;
}

/* A kernel's strings lie in its inputs or its scratch memory, and many may be the same bytes. */
static oph_error *copy_strings(struct evaluation *evaluation, oph_value *value) {
    int64_t count = value->tensor.dtype == OPH_STRING ? oph_count(&value->tensor) : 0;
    const oph_string *strings = value->tensor.data;
    for (int64_t i = 0; i < count; i++) TRY(charge_bytes(evaluation, (uint64_t)strings[i].length));
    for (int64_t i = 0; i < count; i++)
        TRY(value_set_string(value, i, strings[i].data, strings[i].length));
    return NULL;
}

static oph_error *settle_outputs(struct evaluation *evaluation) {
    const struct site *site = evaluation->call.site;
    for (int64_t i = op_has(site->op, OPH_OP_ALIASES_INPUT); i < site->output_count; i++)
        if (evaluation->operation->outputs[i])
            TRY(evaluation->values[i] ? copy_strings(evaluation, evaluation->values[i])
                                      : give_up());
    return NULL;
}

static oph_error *run(struct evaluation *evaluation) {
    static const struct call_outputs hooks = {.allocate = allocate};
    struct call *call = &evaluation->call;
    const struct site *site = call->site;
    struct compute compute;
    TRY(prepare_call(evaluation, &compute));
    if (!compute.run) return NULL;
    bool has_state = op_has(site->op, OPH_OP_HAS_STATE);
    if (has_state) TRY(call_create_state(site, call->workspace, &call->base.state));
    call_use_kernel(call, compute);
    call->outputs = &hooks;
    RUNNING(call);
    oph_error *error = call_check(call, compute.run(&call->base));
    if (!error) error = settle_outputs(evaluation);
    if (has_state) call_destroy_state(site, call->base.state);
    return error;
}

static bool can_evaluate(const struct operation *operation) {
    const struct site *site = &operation->site;
    if (operation->kind != OPERATION_OP) return false;
    for (int64_t i = 0; i < site->input_count; i++)
        if (operation->inputs[i] && !operation->inputs[i]->constant) return false;
    return !operation->has_effect && !operation->is_refused && !op_is_serial(site->op) &&
           !op_has(site->op, OPH_OP_LOADS_RESOURCE) && !operation_is_spent(operation);
}

oph_error *evaluate_operation(struct evaluator *evaluator, const struct operation *operation) {
    if (evaluator->nanoseconds_left <= 0 || !can_evaluate(operation)) return NULL;
    start_charging(evaluator);
    uint64_t allowed = allowed_bytes(evaluator, operation);
    struct evaluation evaluation = {
        .call = call_for(&operation->site, &evaluator->workspace),
        .operation = operation,
        .arena = {.host = evaluator->program->arena.host},
        .bytes_left = allowed,
    };
    oph_error *error = run(&evaluation);
    if (!error) evaluator->bytes_left -= allowed - evaluation.bytes_left;
    for (int64_t i = 0; !error && i < operation->site.output_count; i++)
        if (operation->outputs[i])
            error = variable_set_constant(evaluator->program, operation->outputs[i],
                                          evaluation.values[i]);
    arena_free(&evaluation.arena);
    oph_code code = oph_error_code(error);
    /* The budget cancels only once it is spent. Any other cancellation is the user's. */
    bool is_interrupted = code == OPH_CANCELLED && evaluator->nanoseconds_left > 0;
    end_charging(evaluator, code);
    if (is_interrupted || code == OPH_OUT_OF_MEMORY) return error;
    oph_error_release(error);
    return NULL;
}
