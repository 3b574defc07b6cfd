/* Deciding that an eager call needs no dispatcher, and running it.
 *
 * The dispatcher chooses from the key sets of the tensors and of the thread, so a call is plain if
 * those are exactly the ones seen in a plain call. The stable interface does not show them, so this
 * file uses some of PyTorch's C++ functions, in the releases that torch/eager.py lists. */
#include "eager.h"

#include <dlfcn.h>

#include "cache.h"
#include "shim.h"

/* X(result, name, parameters, symbol). A reference is passed as a pointer. */
/* clang-format off */
#define INTERNALS(X) \
    X(bool, has_observers, (void), "_ZN2at12hasCallbacksEv") \
    X(bool, has_function_mode, (void), "_ZN2at4impl27torch_function_mode_enabledEv") \
    X(bool, is_grad_enabled, (void), "_ZN3c108GradMode10is_enabledEv") \
    X(void *, autograd_meta, (const void *), "_ZNK3c1010TensorImpl13autograd_metaEv") \
    X(bool, requires_grad, (const void *), "_ZNK3c1010TensorImpl13requires_gradEv") \
    X(void *const *, version_counter, (AtenTensorHandle), \
      "_ZN5torch8autograd4impl15version_counterERKN2at6TensorE") \
    X(void, bump_version, (AtenTensorHandle), \
      "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE") \
    X(void *, wrap, (AtenTensorHandle), "_Z16THPVariable_WrapRKN2at10TensorBaseE")
/* clang-format on */
static const char thread_keys_symbol[] = "_ZN3c104impl26raw_local_dispatch_key_setE";

/* NOLINTNEXTLINE(*-macro-parentheses) */
#define FIELD(result, name, parameters, symbol) result(*name) parameters;
static struct { INTERNALS(FIELD) } internals;
static void *library;

/* c10::impl::PODLocalDispatchKeySet */
struct thread_keys {
    uint64_t included, excluded;
};

/* As they are outside inference mode, and in it. */
static struct sample {
    struct thread_keys thread;
    uint64_t tensor;
} samples[2];
static size_t keys_index; /* of a TensorImpl's key set, in words */

static const struct thread_keys *thread_keys(void) {
    static _Thread_local const struct thread_keys *keys;
    if (!keys) keys = dlsym(library, thread_keys_symbol);
    return keys;
}

/* An at::Tensor is a pointer to its TensorImpl. */
static const uint64_t *implementation_of(AtenTensorHandle tensor) {
    return *(const uint64_t **)tensor;
}

/* ---- Admitting a call ---- */

static bool is_thread_like(const struct thread_keys *keys, const struct sample *sample) {
    return keys->included == sample->thread.included && keys->excluded == sample->thread.excluded;
}

static bool is_plain(struct eager_call *call, AtenTensorHandle tensor) {
    const uint64_t *implementation = implementation_of(tensor);
    uint64_t keys = implementation[keys_index];
    if (keys != samples[0].tensor && keys != samples[1].tensor) return false;
    if (!internals.autograd_meta(implementation)) return true;
    call->may_have_tangent = true;
    return !internals.requires_grad(implementation) || !internals.is_grad_enabled();
}

/* The bytes from the first element to the end of the last. PyTorch has no negative strides. */
static uintptr_t extent_of(const oph_tensor *view) {
    uintptr_t last = 0;
    for (int32_t i = 0; i < view->rank; i++) {
        if (!view->shape[i]) return 0;
        last += (uintptr_t)(view->shape[i] - 1) * (uintptr_t)view->strides[i];
    }
    return (last + 1) * (uintptr_t)oph_dtype_size(view->dtype);
}

static bool overlaps_any(const oph_tensor *out, const oph_tensor *views, const bool *present,
                         int64_t count) {
    uintptr_t start = (uintptr_t)out->data;
    for (int64_t i = 0; i < count; i++) {
        if (!present[i]) continue;
        uintptr_t other = (uintptr_t)views[i].data;
        if (other < start ? start - other < extent_of(&views[i]) : other - start < extent_of(out))
            return true;
    }
    return false;
}

static bool is_dense(const oph_tensor *view) {
    uint64_t stride = 1;
    for (int32_t i = view->rank; i-- > 0; stride *= (uint64_t)view->shape[i])
        if (view->shape[i] != 1 && (uint64_t)view->strides[i] != stride) return false;
    return view->data && !((uintptr_t)view->data & (uintptr_t)(oph_dtype_size(view->dtype) - 1));
}

/* Only inference mode may write to a tensor that has no version counter. */
static bool view_out(struct eager_call *call, int64_t position, bool is_inferring) {
    AtenTensorHandle out = call->out[position];
    oph_tensor *view = &call->out_views[position];
    return is_plain(call, out) && (is_inferring || *internals.version_counter(out)) &&
           shim_view_strided(out, true, view) && is_dense(view) &&
           !overlaps_any(view, call->out_views, call->spec.has_output, position);
}

static bool admit(struct eager_call *call) {
    const bridge_node_spec *spec = &call->spec;
    const struct thread_keys *keys = thread_keys();
    bool is_inferring = is_thread_like(keys, &samples[1]);
    if (!(is_inferring || is_thread_like(keys, &samples[0])) || internals.has_function_mode() ||
        internals.has_observers())
        return false;
    call->may_have_tangent = false;
    /* These come first, since asking to write to a lazy copy moves its data. */
    for (int64_t i = 0; call->has_out && i < spec->output_count; i++)
        if (spec->has_output[i] && !view_out(call, i, is_inferring)) return false;
    for (int64_t i = 0; i < spec->input_count; i++)
        if (spec->has_input[i] &&
            !(is_plain(call, call->inputs[i]) &&
              shim_view_strided(call->inputs[i], false, &call->input_views[i])))
            return false;
    for (int64_t i = 0; call->has_out && i < spec->output_count; i++)
        if (spec->has_output[i] && overlaps_any(&call->out_views[i], call->input_views,
                                                spec->has_input, spec->input_count))
            return false;
    return true;
}

/* ---- Running it ---- */

static void drop_result(struct eager_call *call, int64_t position) {
    if (call->results[position]) shim.aoti_torch_delete_tensor_object(call->results[position]);
    call->results[position] = NULL;
}

static bool has_type_of(const oph_tensor *view, const oph_tensor *like) {
    if (view->dtype != like->dtype || view->rank != like->rank) return false;
    for (int32_t i = 0; i < like->rank; i++)
        if (view->shape[i] != like->shape[i]) return false;
    return true;
}

static void *allocate(void *context, int64_t position, const oph_tensor *like) {
    struct eager_call *call = context;
    drop_result(call, position);
    if (call->has_out && has_type_of(&call->out_views[position], like)) {
        internals.bump_version(call->out[position]);
        return call->out_views[position].data;
    }
    void *data = NULL;
    if (!call->error) call->error = shim_create_tensor(like, &call->results[position]);
    if (!call->error && shim.torch_get_mutable_data_ptr(call->results[position], &data))
        call->error = shim_error();
    return data;
}

static bridge_error *run(struct eager_call *call) {
    uint32_t threads = 0;
    SHIM_TRY(torch_get_num_threads(&threads));
    call->spec.threads = threads;
    struct cached_node *cached = NULL;
    BRIDGE_TRY(cache_acquire(call->cache, &call->spec, &cached));
    for (int64_t i = 0; i < call->spec.output_count; i++) call->results[i] = NULL;
    call->error = NULL;
    const bridge_outputs outputs = {.allocate = allocate, .context = call};
    bridge_error *error = oph_bridge_node_run(cached->node, call->input_views, &outputs);
    cache_release(cached);
    if (!error && !call->error) return NULL;
    for (int64_t i = 0; i < call->spec.output_count; i++) drop_result(call, i);
    if (!call->error) return error;
    oph_bridge_error_release(error);
    return call->error;
}

static void *wrap(AtenTensorHandle result) {
    void *object = internals.wrap(result);
    shim.aoti_torch_delete_tensor_object(result);
    return object;
}

/* ---- Setting up, once and from one thread ---- */

/* Finds the functions, through the loaded libtorch_python at `path`. NULL if any is missing. Then
 * oph_torch_learn_eager must succeed twice before the table is used. */
OPH_EXPORT const struct eager *oph_torch_open_eager(const char *path);

/* Notes the state of this thread, and a tensor that was made in it: first outside inference mode,
 * then in it. Says whether the tensor's TensorImpl and key set were found where they should be. */
OPH_EXPORT bool oph_torch_learn_eager(bool is_inferring, AtenTensorHandle tensor,
                                      const void *implementation, uint64_t keys);

const struct eager *oph_torch_open_eager(const char *path) {
    static const struct eager eager = {admit, run, wrap, oph_bridge_error_release, kernel_cache_of};
    if (!(library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD))) return NULL;
#define FIND(result, name, parameters, symbol)                                                     \
    (*(void **)&internals.name = dlsym(library, symbol)) &&
    return INTERNALS(FIND) thread_keys() ? &eager : NULL;
}

bool oph_torch_learn_eager(bool is_inferring, AtenTensorHandle tensor, const void *implementation,
                           uint64_t keys) {
    enum { MAX_WORDS = 26 }; /* TensorImpl.h asserts that it is no larger */
    const uint64_t *words = implementation_of(tensor);
    const struct sample in_no_mode = {0};
    if (words != implementation || is_thread_like(thread_keys(), &in_no_mode) == is_inferring)
        return false;
    while (!is_inferring && keys_index < MAX_WORDS - 1 && words[keys_index] != keys) keys_index++;
    samples[is_inferring] = (struct sample){*thread_keys(), keys};
    return words[keys_index] == keys && !*internals.version_counter(tensor) == is_inferring;
}
