/* Ops with each form of signature, which show what the command line gave them. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include <ophost/plugin.h>

enum { TEXT_CAPACITY = 256 };

static void show_attribute(oph_call *call, const oph_attribute *attribute, FILE *stream) {
    const oph_tensor *tensor = attribute->tensor;
    (void)fputs(attribute->name, stream);
    if (tensor)
        (void)fprintf(stream, " %s %s", oph_dtype_text(call, tensor->dtype),
                      oph_shape_text(call, tensor->rank, tensor->shape));
    for (int64_t i = 0; i < attribute->count; i++) {
        if (attribute->ints) (void)fprintf(stream, " %" PRId64, attribute->ints[i]);
        if (attribute->floats) (void)fprintf(stream, " %g", attribute->floats[i]);
        if (attribute->strings) (void)fprintf(stream, " %s", attribute->strings[i].data);
    }
}

static oph_code show(oph_call *call) {
    char *text = oph_scratch(call, TEXT_CAPACITY);
    FILE *stream = text ? fmemopen(text, TEXT_CAPACITY, "w") : NULL;
    if (!stream) return OPH_OUT_OF_MEMORY;
    for (int64_t i = 0; i < call->attribute_count; i++)
        if (call->attributes[i]) show_attribute(call, call->attributes[i], stream);
    *oph_strings(oph_output(call, 0)) = (oph_string){text, ftell(stream)};
    return fclose(stream) == 0 ? OPH_OK : OPH_FAILED;
}

/* Copies the last inputs to the outputs. */
static oph_code copy_last(oph_call *call) {
    for (int64_t i = 0; i < call->output_count; i++) {
        const oph_tensor *x = oph_input(call, call->input_count - call->output_count + i);
        if (oph_count(x)) memcpy(oph_output(call, i)->data, x->data, (size_t)oph_bytes(x));
    }
    return OPH_OK;
}

static oph_code given(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = (oph_input(call, 0) ? 1 : 0) + (oph_input(call, 1) ? 2 : 0);
    if (oph_output(call, 1)) *oph_i64(oph_output(call, 1)) = 7;
    return OPH_OK;
}

static oph_code constant(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = *(const int64_t *)call->user_data;
    return OPH_OK;
}

/* A box holds the first attribute, divided by the op's user data. */
static oph_code load(oph_call *call) {
    int64_t *box = oph_allocate(call, sizeof *box);
    if (!box) return OPH_OUT_OF_MEMORY;
    *box = oph_int_attribute(call, 0) / *(const int64_t *)call->user_data;
    return oph_output_resource(call, 0, box);
}

static oph_code read_boxes(oph_call *call) {
    for (int64_t i = 0; i < call->input_count; i++)
        oph_i64(oph_output(call, 0))[i] =
            oph_input(call, i) ? *(const int64_t *)oph_input_resource(call, i) : -1;
    return OPH_OK;
}

static int64_t one = 1, two = 2, ten = 10;

#define OP(kernel, ...)                                                                            \
    (&(const oph_op){.size = sizeof(oph_op), .compute = (kernel), .signature = __VA_ARGS__})
#define BOX "resource<signatures.Box>"
#define LOADS ", container: string = \"\", shared_name: string = \"\">() -> (box: " BOX ")"

static const oph_op *const ops[] = {
    OP(show, "Show<i?: int, f?: float, s?: string, p?: path, is?: ints, fs?: floats, ss?: strings,"
             " t?: tensor>() -> (text: string[])"),
    OP(copy_last, "Second(a: T, b: T[*S]) -> (b: T[*S]) where T: number"),
    OP(copy_last, "SecondFloat(a: T, b: T[*S]) -> (b: T[*S]) where T: float"),
    OP(copy_last, "Forward(xs: T...[*S]) -> (ys: T...[*S]) where T: number | bool"),
    OP(given, "Given(a?: int64[], b?: int64[]) -> (mask: int64[], extra?: int64[])"),
    OP(constant, "Version() -> (version: int64[])", .user_data = &two, .since = 2),
    OP(constant, "Version() -> (version: int64[])", .user_data = &one),
    OP(load, "LoadTenths<tenths: int" LOADS, .user_data = &ten),
    OP(load, "Load<number: int = 1" LOADS, .user_data = &one),
    OP(read_boxes, "Read(left: " BOX ", right: " BOX ", spare?: " BOX ") -> (numbers: int64[3])"),
    OP(read_boxes, "Borrow(thing: resource<other.Thing>) -> (numbers: int64[1])"),
    NULL,
};

static const oph_resource_type box_type = {
    .size = sizeof(oph_resource_type), .name = "signatures.Box", .destroy = oph_free};
static const oph_resource_type thing_type = {.size = sizeof(oph_resource_type),
                                             .name = "other.Thing"};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_resource_type *const types[] = {&box_type, &thing_type, NULL};
    static const oph_plugin plugin = {
        .size = sizeof(oph_plugin), .domain = "signatures", .ops = ops, .resource_types = types};
    (void)api;
    return &plugin;
}
