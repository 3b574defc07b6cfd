/* The outputs of `ophost run`. */
#include "run_outputs.h"

#include <stdlib.h>
#include <string.h>

#include "common/json_write.h"

void run_outputs_print(const run_outputs *outputs) {
    for (int64_t i = 0; i < outputs->count; i++) {
        const oph_tensor *tensor = oph_runner_output(outputs->runner, i);
        char type[1024] = "handle";
        if (tensor->dtype != OPH_HANDLE) oph_tensor_format(tensor, type, sizeof type);
        printf("%s: %s = ", outputs->names[i], type);
        write_tensor_summary(stdout, tensor);
        putchar('\n');
    }
}

void run_outputs_print_json(const run_outputs *outputs) {
    putchar('{');
    for (int64_t i = 0; i < outputs->count; i++) {
        const oph_tensor *tensor = oph_runner_output(outputs->runner, i);
        printf("%s\n  ", i ? "," : "");
        write_json_text(stdout, outputs->names[i]);
        printf(": {\"dtype\": \"%s\", \"shape\": ", oph_dtype_name(tensor->dtype));
        write_json_shape(stdout, tensor);
        printf(", \"data\": ");
        write_json_tensor(stdout, tensor);
        putchar('}');
    }
    puts("\n}");
}

/* "FOLDER/NAME.npy", with %XX for each byte that could leave the folder, hide the file, or make
 * two names meet. */
static char *output_path(const char *folder, const char *name) {
    char *path = malloc(strlen(folder) + 3 * strlen(name) + sizeof "/.npy");
    if (!path) return NULL;
    char *end = path + sprintf(path, "%s/", folder);
    for (const char *at = name; *at; at++) {
        uint8_t byte = (uint8_t)*at;
        bool escaped = byte < ' ' || strchr("/\\%", byte) || (byte == '.' && at == name);
        end += sprintf(end, escaped ? "%%%02X" : "%c", byte);
    }
    memcpy(end, ".npy", sizeof ".npy");
    return path;
}

bool run_outputs_save(const run_outputs *outputs, oph_host *host, const char *folder,
                      problem *why) {
    for (int64_t i = 0; i < outputs->count; i++) {
        const oph_tensor *tensor = oph_runner_output(outputs->runner, i);
        if (tensor->dtype == OPH_HANDLE) continue;
        char *path = output_path(folder, outputs->names[i]);
        if (!path) return problem_set(why, "out of memory");
        bool saved = succeeded(oph_tensor_save(host, tensor, path), why);
        free(path);
        if (!saved) return false;
    }
    return true;
}
