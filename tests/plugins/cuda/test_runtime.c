/* What the plugin asks of CUDA and cuBLAS, and what it does when they fail. A stand-in answers, so
 * this shows the plugin's side alone. Streams and memory are strings, which name them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "runtime.h"
#include "stand_in.h"

static int complaints;

static oph_code count_failure(oph_call *call, oph_code code, const char *format, va_list values) {
    (void)call, (void)format, (void)values;
    complaints++;
    return code;
}

static void count_line(oph_call *call, int32_t level, const char *format, va_list values) {
    count_failure(call, level, format, values);
}

static const oph_api api = {.fail_format = count_failure, .log_format = count_line};
static oph_call call = {.api = &api, .stream = "one", .device_index = 1};

static int setup(void **state) {
    (void)state;
    int64_t count = 0;
    stand_in = (struct stand_in){.device = -1};
    complaints = 0;
    return cuda_device.count(&call, &count) != OPH_OK || count != 3;
}

static void assert_calls(const char *expected) {
    assert_string_equal(stand_in.calls, expected);
    stand_in.calls[0] = '\0';
}

/* A device below zero is the host. */
static oph_code copy_between(int32_t to_device, int32_t from_device) {
    const oph_tensor to = {"target", to_device < 0 ? OPH_DEVICE_CPU : OPH_DEVICE_CUDA, to_device,
                           .dtype = OPH_UINT8};
    const oph_tensor from = {"source", from_device < 0 ? OPH_DEVICE_CPU : OPH_DEVICE_CUDA,
                             from_device, .dtype = OPH_UINT8};
    return cuda_device.copy(&call, "one", &to, &from);
}

static void a_copy_waits_only_if_the_gpu_might_read_its_source_later(void **state) {
    (void)state;
    assert_int_equal(copy_between(1, -1) | copy_between(-1, 1) | copy_between(1, 0), OPH_OK);
    assert_calls("cudaMemcpyAsync@1 source; cudaMemcpyAsync@1 source; cudaMemcpyPeerAsync@1 up; ");
    for (int is_pinned = 0; is_pinned < 2; is_pinned++) {
        stand_in.source_is_pinned = is_pinned;
        stand_in.reads_pageable = !is_pinned;
        assert_int_equal(copy_between(1, -1), OPH_OK);
        assert_calls("cudaMemcpyAsync@1 source; cudaStreamSynchronize@1 one; ");
    }
}

static void streams_block_and_events_go_to_the_stream_that_is_named(void **state) {
    (void)state;
    void *stream = NULL;
    assert_int_equal(cuda_device.create_stream(&call, &stream), OPH_OK);
    assert_int_equal(cuda_device.record_event(&call, "event", "one"), OPH_OK);
    assert_int_equal(cuda_device.wait_event(&call, "event", "two"), OPH_OK);
    assert_calls(
        "cudaStreamCreateWithFlags@1 blocking; cudaEventRecord@1 one; cudaStreamWaitEvent@1 two; ");
}

static oph_code multiply_on(void *stream, int64_t batch) {
    static float elements[] = {7, 8, 9};
    const gemm product = {{&elements[0], &elements[1], &elements[2]},
                          .transpose_a = true,
                          .m = 2,
                          .n = 3,
                          .k = 4,
                          .lda = 10,
                          .ldb = 20,
                          .ldc = 30,
                          .batch = batch,
                          .stride_a = 100,
                          .stride_b = 200,
                          .stride_c = 300,
                          .alpha = 5,
                          .beta = 6};
    oph_call on_stream = call;
    on_stream.stream = stream;
    int64_t saved = 0;
    TRY(cuda_device.enter(&on_stream, &saved));
    const oph_code code = backend_gemm(&on_stream, &product);
    const oph_code left = cuda_device.leave(&on_stream, saved);
    return code ? code : left;
}

static void each_stream_has_one_cublas_handle_which_goes_with_it(void **state) {
    (void)state;
    char first[] = "one", second[] = "two";
    assert_int_equal(multiply_on(first, 1), OPH_OK);
    assert_calls("cublasCreate@1; cublasSetStream@1 one; cublasSetMathMode@1 default; "
                 "sgemm@1 TN m2 n3 k4 alpha5 beta6 a7,10,0 b8,20,0 c9,30,0 batch1; ");
    assert_int_equal(multiply_on(first, 2), OPH_OK);
    assert_calls("sgemm@1 TN m2 n3 k4 alpha5 beta6 a7,10,100 b8,20,200 c9,30,300 batch2; ");
    assert_int_equal(multiply_on(second, 1), OPH_OK);
    assert_int_equal(stand_in.live_handles, 2);
    stand_in.calls[0] = '\0';
    cuda_device.destroy_stream(&call, first);
    cuda_device.destroy_stream(&call, second);
    assert_calls("cublasDestroy@1; cudaStreamDestroy@1; cublasDestroy@1; cudaStreamDestroy@1; ");
}

static void each_gpu_has_its_own_handle_for_a_stream_of_one_name(void **state) {
    (void)state;
    char stream[] = "default";
    for (call.device_index = 0; call.device_index < 2; call.device_index++)
        assert_int_equal(multiply_on(stream, 1), OPH_OK);
    assert_int_equal(stand_in.live_handles, 2);
    for (call.device_index = 0; call.device_index < 2; call.device_index++)
        cuda_device.destroy_stream(&call, stream);
    call.device_index = 1;
}

static void a_gpu_that_the_code_is_too_new_for_is_refused(void **state) {
    (void)state;
    assert_int_equal(cuda_device.check(&call), OPH_OK);
    stand_in.old_device = 1;
    assert_int_equal(cuda_device.check(&call), OPH_UNSUPPORTED);
}

static void an_event_that_is_not_reached_is_no_failure(void **state) {
    (void)state;
    for (int is_pending = 0; is_pending < 2; is_pending++) {
        int64_t is_reached = -1;
        stand_in.is_event_pending = is_pending;
        assert_int_equal(cuda_device.query_event(&call, "event", &is_reached), OPH_OK);
        assert_int_equal(is_reached, !is_pending);
    }
}

static void count_ending(void *count) {
    ++*(int *)count;
}

static void a_capture_is_found_and_watched_and_nothing_breaks_it(void **state) {
    (void)state;
    char captured[] = "captured";
    uint64_t capture = 1;
    int endings = 0;
    assert_int_equal(cuda_device.find_capture(&call, "one", &capture), OPH_OK);
    assert_int_equal(capture, 0);
    assert_int_equal(cuda_device.find_capture(&call, captured, &capture), OPH_OK);
    assert_int_not_equal(capture, 0);
    assert_int_equal(cuda_device.watch_capture(&call, captured, count_ending, &endings), OPH_OK);
    assert_calls("cudaUserObjectCreate@1 once; cudaGraphRetainUserObject@1 graph; ");
    stand_in.end_graph(stand_in.graph_context);
    assert_int_equal(endings, 1);

    oph_call inside = call;
    inside.stream = captured;
    assert_int_equal(backend_upload(&inside, "target", "source", 1), OPH_UNSUPPORTED);
    assert_int_equal(backend_download(&inside, "target", "source", 1), OPH_UNSUPPORTED);
    assert_calls("");
    assert_int_equal(cuda_device.allocate(&call, 1, &(void *){NULL}), OPH_OK);
    assert_int_equal(cuda_device.query_event(&call, "event", &(int64_t){0}), OPH_OK);
    assert_int_equal(cuda_device.synchronize(&call, "one"), OPH_OK);
    assert_int_equal(multiply_on(captured, 1), OPH_OK);
    cuda_device.free(&call, "memory");
    cuda_device.destroy_stream(&call, captured);
    assert_false(stand_in.is_capture_broken || stand_in.is_relaxed);

    stand_in.is_capture_broken = true;
    assert_int_equal(cuda_device.find_capture(&call, captured, &capture), OPH_FAILED);
}

static void a_kernels_copies_leave_a_capture_on_another_stream_whole(void **state) {
    (void)state;
    stand_in.source_is_pinned = true;
    assert_int_equal(backend_upload(&call, "target", "source", 1), OPH_OK);
    assert_int_equal(backend_download(&call, "target", "source", 1), OPH_OK);
    assert_false(stand_in.is_capture_broken || stand_in.is_relaxed);
}

static void cublas_has_no_workspace_in_a_capture_and_its_own_afterwards(void **state) {
    (void)state;
    char stream[sizeof "captured"] = "one";
    const char *const names[] = {"captured", "captured", "one", "one"};
    const char *const starts[] = {"cublasSetWorkspace@1 none; sgemm", "sgemm",
                                  "cublasSetStream@1 one; sgemm", "sgemm"};
    assert_int_equal(multiply_on(stream, 1), OPH_OK);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        memcpy(stream, names[i], strlen(names[i]) + 1);
        stand_in.calls[0] = '\0';
        assert_int_equal(multiply_on(stream, 1), OPH_OK);
        assert_memory_equal(stand_in.calls, starts[i], strlen(starts[i]));
    }
    cuda_device.destroy_stream(&call, stream);
}

/* Stops at the first failure. */
static oph_code use_everything(char *stream) {
    void *made = NULL;
    TRY(cuda_device.allocate(&call, 1, &made));
    TRY(cuda_device.create_stream(&call, &made));
    TRY(cuda_device.create_event(&call, &made));
    TRY(copy_between(1, -1));
    TRY(copy_between(-1, 1));
    TRY(copy_between(1, 2));
    TRY(cuda_device.record_event(&call, "event", stream));
    TRY(cuda_device.wait_event(&call, "event", stream));
    TRY(cuda_device.check(&call));
    TRY(cuda_device.query_event(&call, "event", &(int64_t){0}));
    TRY(cuda_device.find_capture(&call, stream, &(uint64_t){0}));
    TRY(cuda_device.watch_capture(&call, "captured", count_ending, NULL));
    TRY(backend_upload(&call, "target", "source", 1));
    TRY(backend_download(&call, "target", "source", 1));
    TRY(multiply_on(stream, 1));
    TRY(multiply_on(stream, 2));
    TRY(cuda_device.synchronize(&call, stream));
    cuda_device.destroy_event(&call, "event");
    cuda_device.free(&call, "memory");
    return OPH_OK;
}

static void every_failure_is_reported_and_the_callers_device_is_restored(void **state) {
    (void)state;
    char stream[] = "one";
    int failing = 0;
    do {
        const int callers = ++failing % 2 ? -1 : 2;
        stand_in =
            (struct stand_in){.device = callers, .failing_call = failing, .source_is_pinned = true};
        complaints = 0;
        const oph_code code = use_everything(stream);
        assert_true(code == OPH_OK || code == OPH_OUT_OF_MEMORY);
        cuda_device.destroy_stream(&call, stream);
        assert_int_equal(complaints, stand_in.call_count >= failing);
        assert_int_equal(stand_in.device, callers);
        assert_int_equal(stand_in.live_handles, 0);
    } while (complaints);
    assert_true(failing > 60);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_copy_waits_only_if_the_gpu_might_read_its_source_later, setup),
        cmocka_unit_test_setup(streams_block_and_events_go_to_the_stream_that_is_named, setup),
        cmocka_unit_test_setup(each_stream_has_one_cublas_handle_which_goes_with_it, setup),
        cmocka_unit_test_setup(each_gpu_has_its_own_handle_for_a_stream_of_one_name, setup),
        cmocka_unit_test_setup(a_gpu_that_the_code_is_too_new_for_is_refused, setup),
        cmocka_unit_test_setup(an_event_that_is_not_reached_is_no_failure, setup),
        cmocka_unit_test_setup(a_capture_is_found_and_watched_and_nothing_breaks_it, setup),
        cmocka_unit_test_setup(a_kernels_copies_leave_a_capture_on_another_stream_whole, setup),
        cmocka_unit_test_setup(cublas_has_no_workspace_in_a_capture_and_its_own_afterwards, setup),
        cmocka_unit_test_setup(every_failure_is_reported_and_the_callers_device_is_restored, setup),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
