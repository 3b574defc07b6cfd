// Calls Halve on one float, with other buffers in each call, through a caller and through TVM-FFI.
// Usage: caller PLUGIN TVM_FFI_MODULE
#include <tvm/ffi/extra/module.h>

#include "driver.h"

enum { BUFFERS = 64 };
static float inputs[BUFFERS], outputs[BUFFERS];
static int64_t shape[] = {1}, strides[] = {1};

static void call_ours(void *caller, int64_t repeats) {
    oph_tensor x = {nullptr, OPH_DEVICE_CPU, 0, 1, OPH_FLOAT32, shape, strides, 0};
    oph_tensor y = x;
    for (int64_t i = 0; i < repeats; i++) {
        x.data = &inputs[i % BUFFERS];
        y.data = &outputs[i % BUFFERS];
        const oph_tensor *given[] = {&x}, *wanted[] = {&y};
        bench_check(oph_caller_call((oph_caller *)caller, given, 1, wanted, 1, nullptr));
    }
}

static void call_peer(void *function, int64_t repeats) {
    DLTensor x = {nullptr, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, shape, strides, 0};
    DLTensor y = x;
    for (int64_t i = 0; i < repeats; i++) {
        x.data = &inputs[i % BUFFERS];
        y.data = &outputs[i % BUFFERS];
        TVMFFIAny arguments[2] = {}, result = {};
        arguments[0].type_index = arguments[1].type_index = kTVMFFIDLTensorPtr;
        arguments[0].v_ptr = &x;
        arguments[1].v_ptr = &y;
        if (TVMFFIFunctionCall(function, arguments, 2, &result) != 0) bench_fail("the call failed");
    }
}

static void print_and_clear(void *) {
    printf("%.9e", outputs[0]);
    outputs[0] = 0;
}

static oph_caller *create_caller(const char *plugin) {
    const char *names[] = {"x", "y"};
    const oph_node node = {sizeof node, "example", "Halve", nullptr, names, 1, names + 1, 1};
    oph_host *host;
    oph_graph *graph;
    oph_session *session;
    oph_caller *caller;
    bench_check(oph_host_create(nullptr, &host));
    bench_check(oph_host_load_plugin(host, plugin, nullptr));
    bench_check(oph_graph_create_op(host, &node, nullptr, &graph));
    bench_check(oph_session_create(graph, nullptr, &session));
    bench_check(oph_caller_create(session, nullptr, &caller));
    return caller;
}

static void *handle_of(const tvm::ffi::Function &function) {
    return tvm::ffi::AnyView(function).CopyToTVMFFIAny().v_obj;
}

int main(int argc, char **argv) {
    if (argc != 3) bench_fail("usage: caller PLUGIN TVM_FFI_MODULE");
    for (int i = 0; i < BUFFERS; i++) inputs[i] = (float)i + 3;
    tvm::ffi::Module module = tvm::ffi::Module::LoadFromFile(argv[2]);
    tvm::ffi::Function checked = module->GetFunction("halve").value();
    tvm::ffi::Function unchecked = module->GetFunction("halve_unchecked").value();
    const bench_case cases[] = {{"ours", call_ours, print_and_clear, create_caller(argv[1])},
                                {"checked", call_peer, print_and_clear, handle_of(checked)},
                                {"unchecked", call_peer, print_and_clear, handle_of(unchecked)}};
    return bench_serve(cases, sizeof cases / sizeof *cases);
}
