/* Ops with path attributes that load no resource. Each file holds a number. */
#include <ophost/plugin.h>
#include <stdio.h>
#include <stdlib.h>

#define OP(name, ...) static const oph_op name##_op = {.size = sizeof(oph_op), __VA_ARGS__}

/* Its own gradient: x times the numbers in both files. */
static oph_code scale(oph_call *call) {
    float y = *oph_f32(oph_input(call, 0));
    for (int i = 0; i < 2; i++) {
        const char *path = oph_string_attribute(call, i);
        char text[32] = "";
        FILE *file = fopen(path, "r");
        if (!file) return oph_fail(call, OPH_NOT_FOUND, "cannot open %s", path);
        y *= fgets(text, sizeof text, file) ? strtof(text, NULL) : 0;
        (void)fclose(file);
    }
    *oph_f32(oph_output(call, 0)) = y;
    return OPH_OK;
}
#define PATHS "<first: path, second: path = \"default.txt\">"
OP(scale, .compute = scale, .gradient = "ScaleGrad",
   .signature = "Scale" PATHS "(x: float32[]) -> (y: float32[])");
OP(scale_grad, .compute = scale,
   .signature = "ScaleGrad" PATHS "(y_grad: float32[]) -> (x_grad: float32[])");

static oph_code write_number(oph_call *call) {
    FILE *file = fopen(oph_string_attribute(call, 0), "w");
    if (!file) return oph_fail(call, OPH_IO_ERROR, "cannot write");
    (void)fprintf(file, "%g", (double)*oph_f32(oph_input(call, 0)));
    return fclose(file) == 0 ? OPH_OK : oph_fail(call, OPH_IO_ERROR, "cannot write");
}
OP(write, .compute = write_number, .flags = OPH_OP_EFFECT,
   .signature = "Write<to: path>(x: float32[]) -> ()");

OPH_PLUGIN("files", &scale_op, &scale_grad_op, &write_op)
