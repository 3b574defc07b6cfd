/* The image plugin from C: its loop versions and threads agree, and its memory is in order.
 * test_equalize.py compares it with scikit-image. */
#include <math.h>
#include <string.h>

#include <ophost/testing.h>

#include "equalize.h"

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

static const oph_dtype dtypes[] = {OPH_UINT8, OPH_UINT16, OPH_FLOAT32, OPH_FLOAT64};
static const int64_t channel_counts[] = {1, 3, 4};

/* ---- Images ---- */

static int64_t random_below(unsigned *seed, int64_t end) {
    return rand_r(seed) % end;
}

/* Mostly dark, so that histograms have peaks to clip, and some pixels are black. */
static oph_value *random_image(oph_test *test, unsigned *seed, oph_dtype dtype, int64_t height,
                               int64_t width, int64_t channels) {
    oph_value *image = NULL;
    const int64_t shape[] = {height, width, channels};
    oph_assert_ok(oph_value_create(test->host, dtype, channels == 1 ? 2 : 3, shape, &image));
    const oph_tensor *pixels = oph_value_tensor(image);
    for (int64_t i = 0, count = oph_count(pixels); i < count; i++) {
        double value = (double)random_below(seed, 1001) / 1000;
        value = value < 0.2 ? 0 : value * value * value;
        if (dtype == OPH_UINT8) oph_u8(pixels)[i] = (uint8_t)(value * UINT8_MAX);
        if (dtype == OPH_UINT16) ((uint16_t *)pixels->data)[i] = (uint16_t)(value * UINT16_MAX);
        if (dtype == OPH_FLOAT32) oph_f32(pixels)[i] = (float)value;
        if (dtype == OPH_FLOAT64) oph_f64(pixels)[i] = value;
    }
    return image;
}

/* ---- An op whose loops and settings the test chooses ---- */

typedef struct {
    const image_loops *loops;
    tile_settings settings;
} choice;

static oph_code infer_chosen(oph_call *call) {
    const oph_type *image = oph_input_type(call, 0);
    if (image->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    const oph_dim dims[] = {image->dims[0], image->dims[1], 3};
    oph_set_output_dtype(call, 0, image->dtype == OPH_FLOAT32 ? OPH_FLOAT32 : OPH_FLOAT64);
    return oph_set_output_shape(call, 0, image->rank, dims);
}

static oph_code compute_chosen(oph_call *call) {
    const choice *chosen = call->user_data;
    return equalize_image(call, chosen->loops, &chosen->settings);
}

static oph_session *create_chosen_session(oph_test *test, choice *chosen) {
    const oph_op op = {.size = sizeof op,
                       .signature = "Chosen(image: T) -> (equalized: F)",
                       .compute = compute_chosen,
                       .infer = infer_chosen,
                       .user_data = chosen};
    const oph_plugin plugin = {
        .size = sizeof plugin, .domain = "test", .ops = (const oph_op *[]){&op, NULL}};
    oph_assert_ok(oph_host_register_plugin(test->host, "test", &plugin, NULL));
    const oph_node node = {.size = sizeof node,
                           .domain = "test",
                           .op = "Chosen",
                           .inputs = (const char *[]){"image"},
                           .input_count = 1,
                           .outputs = (const char *[]){"equalized"},
                           .output_count = 1};
    oph_session *session = NULL;
    oph_graph *lone = NULL;
    oph_assert_ok(oph_graph_create_op(test->host, &node, NULL, &lone));
    oph_assert_ok(oph_session_create(lone, NULL, &session));
    oph_graph_release(lone);
    return session;
}

static void every_version_gives_the_bits_of_the_plain_one(void **state) {
    const image_loops *versions[MAX_LOOP_VERSIONS];
    int version_count = image_loops_supported(versions);
    assert_string_equal(versions[0]->name, "plain");
    assert_true(version_count > 1);
    for (int i = 1; i < version_count; i++) print_message("comparing %s\n", versions[i]->name);

    const double limits[] = {0, 0.01, 0.05, 0.3};
    const int32_t bins[] = {1, 7, 64, 256, 300};
    choice chosen;
    oph_session *session = create_chosen_session(*state, &chosen);
    for (unsigned turn = 0, seed = 1; turn < 120; turn++) {
        int64_t height = 1 + random_below(&seed, 24), width = 1 + random_below(&seed, 150);
        oph_value *image = random_image(*state, &seed, dtypes[turn % LENGTH(dtypes)], height, width,
                                        channel_counts[turn % LENGTH(channel_counts)]);
        chosen.loops = versions[0];
        chosen.settings.tile_height = 1 + random_below(&seed, 30);
        chosen.settings.tile_width = 1 + random_below(&seed, 60);
        chosen.settings.clip_limit = limits[random_below(&seed, LENGTH(limits))];
        chosen.settings.bins = bins[random_below(&seed, LENGTH(bins))];
        oph_value *plain = oph_test_run(session, OPH_INPUTS(oph_value_tensor(image)));
        for (int i = 1; i < version_count; i++) {
            chosen.loops = versions[i];
            oph_assert_run(session, oph_value_tensor(plain), OPH_INPUTS(oph_value_tensor(image)));
        }
        oph_value_release(plain);
        oph_value_release(image);
    }
    oph_session_release(session);
}

static void every_version_finds_a_bad_float_wherever_it_is(void **state) {
    (void)state;
    enum { PIXELS = 75 };
    const double bad_values[] = {NAN, INFINITY, -1.001, 1.001};
    const image_loops *versions[MAX_LOOP_VERSIONS];
    uint16_t values[PIXELS];
    for (int version = image_loops_supported(versions) - 1; version >= 0; version--) {
        const image_loops *loops = versions[version];
        for (int layout = 0; layout < LENGTH(channel_counts); layout++) {
            int channels = (int)channel_counts[layout];
            for (int i = 0; i < PIXELS * channels; i++) {
                float floats[PIXELS * 4] = {-1, 1};
                double doubles[PIXELS * 4] = {-1, 1};
                doubles[i] = bad_values[i / channels % LENGTH(bad_values)];
                floats[i] = (float)doubles[i];
                bool alpha = i % channels == 3;
                assert_true(loops->read[PIXEL_FLOAT32](floats, channels, PIXELS, values) == alpha);
                assert_true(loops->read[PIXEL_FLOAT64](doubles, channels, PIXELS, values) == alpha);
            }
        }
    }
}

static void every_version_treats_negative_black_and_tiny_pixels_alike(void **state) {
    (void)state;
    const float channels[] = {-1, -0.25F, -0.0F, 0, 1e-42F, 0.5F / UINT16_MAX, 0.5F, 1};
    enum { KINDS = LENGTH(channels), PIXELS = KINDS * KINDS * KINDS };
    float pixels[3 * PIXELS], outputs[2][3 * PIXELS];
    uint16_t values[2][PIXELS];
    for (int i = 0; i < 3 * PIXELS; i++)
        pixels[i] = channels[i / 3 / (i % 3 == 0 ? 1 : i % 3 == 1 ? KINDS : KINDS * KINDS) % KINDS];

    const image_loops *versions[MAX_LOOP_VERSIONS];
    for (int i = 0, count = image_loops_supported(versions); i < count; i++) {
        int own = i > 0;
        memset(values[own], 0xFF, sizeof values[own]);
        memset(outputs[own], 0xFF, sizeof outputs[own]);
        assert_true(versions[i]->read[PIXEL_FLOAT32](pixels, 3, PIXELS, values[own]));
        versions[i]->write[PIXEL_FLOAT32](pixels, 3, PIXELS, values[own], (stretch){-7, 70000},
                                          outputs[own]);
        assert_memory_equal(values[own], values[0], sizeof values[0]);
        assert_memory_equal(outputs[own], outputs[0], sizeof outputs[0]);
    }
}

/* ---- The plugin ---- */

#define MODEL(input, attributes, output)                                                           \
    "<ir_version: 8, opset_import: [\"image\": 1]> main (" input " x) => (" output " y) {"         \
    "y = image.EqualizeAdaptHist" attributes "(x) }"

static void a_small_image_gives_the_values_of_scikit_image(void **state) {
    oph_session *session = oph_test_session(
        *state,
        MODEL("uint8[3, 3]", "<kernel_size = 2, clip_limit = 0.5, nbins = 8>", "double[3, 3]"));
    const oph_tensor *image = OPH_TENSOR(uint8_t, (3, 3), 10, 20, 30, 200, 50, 90, 0, 255, 60);
    const oph_tensor *expected = OPH_TENSOR(double, (3, 3), 0.2, 0.2, 0.2, 1, 0.6, 0.8, 0, 1, 0.4);
    oph_value *result = oph_test_run(session, OPH_INPUTS(image));
    oph_assert_tensor_close(oph_value_tensor(result), expected, 1e-6);
    oph_value_release(result);
    oph_session_release(session);
}

static void threads_do_not_change_the_result(void **state) {
    oph_test *test = *state;
    const char *model = MODEL("float[H, W, 3]", "<kernel_size = [9, 11]>", "float[H, W, 3]");
    unsigned seed = 2;
    /* Its many tiles are work enough for three threads. */
    oph_value *image = random_image(test, &seed, OPH_FLOAT32, 305, 400, 3);
    oph_session *single = oph_test_session(test, model);
    oph_value *expected = oph_test_run(single, OPH_INPUTS(oph_value_tensor(image)));

    oph_test_reopen(test, 0, 3);
    oph_session *threaded = oph_test_session(test, model);
    oph_assert_run(threaded, oph_value_tensor(expected), OPH_INPUTS(oph_value_tensor(image)));

    oph_f32(oph_value_tensor(image))[(304 * 400 + 7) * 3 + 1] = NAN;
    oph_value *none = NULL;
    oph_assert_error(
        oph_session_run(threaded, NULL, OPH_INPUTS(oph_value_tensor(image)), NULL, &none, 1),
        OPH_INVALID_ARGUMENT, "NaN at row 304, column 7");
    oph_session_release(threaded);
    oph_session_release(single);
    oph_value_release(expected);
    oph_value_release(image);
}

static void the_largest_tile_and_bin_count_do_not_overflow(void **state) {
    oph_session *session = oph_test_session(
        *state, MODEL("float[1, 2]", "<kernel_size = 16384, clip_limit = 0.4, nbins = 65536>",
                      "float[1, 2]"));
    oph_value *result = oph_test_run(session, OPH_INPUTS(OPH_TENSOR(float, (1, 2), 0.25F, 0.5F)));
    const float *pixels = oph_f32(oph_value_tensor(result));
    assert_true(pixels[0] == 0 && pixels[1] == 1);
    oph_value_release(result);
    oph_session_release(session);
}

static void a_warm_run_allocates_nothing(void **state) {
    oph_test *test = *state;
    unsigned seed = 3;
    oph_value *image = random_image(test, &seed, OPH_FLOAT32, 100, 90, 3);
    oph_value *output = random_image(test, &seed, OPH_FLOAT32, 100, 90, 3);
    oph_session *session = oph_test_session(test, MODEL("float[H, W, 3]", "", "float[H, W, 3]"));
    oph_runner *runner = NULL;
    oph_assert_ok(oph_runner_create(session, NULL, &runner));
    oph_assert_ok(oph_runner_bind_input(runner, 0, oph_value_tensor(image)));
    oph_assert_ok(oph_runner_bind_output(runner, 0, oph_value_tensor(output)));
    for (int i = 0; i < 2; i++) oph_assert_ok(oph_runner_run(runner));

    int64_t allocations = test->allocation_count;
    for (int i = 0; i < 3; i++) oph_assert_ok(oph_runner_run(runner));
    assert_int_equal(test->allocation_count, allocations);
    oph_runner_release(runner);
    oph_session_release(session);
    oph_value_release(output);
    oph_value_release(image);
}

static oph_error *equalize_once(oph_host *host, void *image) {
    oph_session *session = NULL;
    oph_value *result = NULL;
    oph_error *error = oph_test_create_session(
        host, MODEL("uint16[H, W]", "<nbins = 20000>", "double[H, W]"), &session);
    if (!error)
        error =
            oph_session_run(session, NULL, OPH_INPUTS(oph_value_tensor(image)), NULL, &result, 1);
    oph_value_release(result);
    oph_session_release(session);
    return error;
}

static void each_allocation_may_fail(void **state) {
    unsigned seed = 4;
    oph_value *image = random_image(*state, &seed, OPH_UINT16, 201, 203, 1);
    assert_true(oph_test_fail_each_allocation(*state, equalize_once, image) > 0);
    oph_value_release(image);
}

/* Four million histograms of the largest size would outlast the test's time limit. */
static void a_deadline_stops_a_long_run(void **state) {
    oph_test *test = *state;
    oph_value *image = NULL;
    oph_assert_ok(oph_value_create(test->host, OPH_UINT8, 2, (int64_t[]){65536, 64}, &image));
    oph_session *session = oph_test_session(
        test, MODEL("uint8[H, W]", "<kernel_size = 1, nbins = 65536>", "double[H, W]"));
    const oph_runner_options options = {.size = sizeof options, .deadline_microseconds = 50000};
    oph_runner *runner = NULL;
    oph_assert_ok(oph_runner_create(session, &options, &runner));
    oph_assert_ok(oph_runner_bind_input(runner, 0, oph_value_tensor(image)));
    oph_assert_error(oph_runner_run(runner), OPH_DEADLINE_EXCEEDED, "");
    oph_runner_release(runner);
    oph_session_release(session);
    oph_value_release(image);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        oph_unit_test(every_version_gives_the_bits_of_the_plain_one),
        cmocka_unit_test(every_version_finds_a_bad_float_wherever_it_is),
        cmocka_unit_test(every_version_treats_negative_black_and_tiny_pixels_alike),
        oph_unit_test(a_small_image_gives_the_values_of_scikit_image),
        oph_unit_test(threads_do_not_change_the_result),
        oph_unit_test(the_largest_tile_and_bin_count_do_not_overflow),
        oph_unit_test(a_warm_run_allocates_nothing),
        oph_unit_test(each_allocation_may_fail),
        oph_unit_test(a_deadline_stops_a_long_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
