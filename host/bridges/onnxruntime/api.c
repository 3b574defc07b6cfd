/* ONNX Runtime's function table, errors and tensors. */
#include "api.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define READ_SLOT(slot, result, name, parameters)                                                  \
    memcpy(&ort->name, (const char *)table + (slot) * sizeof ort->name, sizeof ort->name);

OrtStatus *ort_read_table(const OrtApiBase *base, struct ort *ort) {
    *ort = (struct ort){0};
    /* The release is read from its name, because asking for a table that it lacks prints. */
    const char *release = base->GetVersionString();
    char *rest = NULL;
    long major = strtol(release, &rest, 10);
    ort->release = major > 1 ? LONG_MAX : *rest == '.' ? strtol(rest + 1, NULL, 10) : 0;
    const OrtApi *table =
        ort->release >= NEEDED_API_VERSION ? base->GetApi(NEEDED_API_VERSION) : NULL;
    if (!table) {
        table = base->GetApi(1);
        READ_SLOT(0, , CreateStatus, )
        char message[256];
        snprintf(message, sizeof message,
                 "ophost needs ONNX Runtime 1.%d or later, but this is %s; upgrade it",
                 NEEDED_API_VERSION, release);
        return ort->CreateStatus(ORT_NOT_IMPLEMENTED, message);
    }
    ORT_FUNCTIONS(READ_SLOT)
    if (ort->release >= 25 && (table = base->GetApi(25))) {
        ORT_FUNCTIONS_25(READ_SLOT)
    }
    return NULL;
}

/* ---- Errors ---- */

static OrtErrorCode code_for(oph_code code) {
    switch (code) {
    case OPH_INVALID_ARGUMENT:
    case OPH_OUT_OF_RANGE: return ORT_INVALID_ARGUMENT;
    case OPH_NOT_FOUND: return ORT_NO_SUCHFILE;
    case OPH_UNSUPPORTED: return ORT_NOT_IMPLEMENTED;
    default: return ORT_FAIL;
    }
}

OrtStatus *ort_status(const struct ort *ort, bridge_error *error) {
    if (!error) return NULL;
    OrtStatus *status = ort->CreateStatus(code_for(error->code), error->message);
    oph_bridge_error_release(error);
    return status;
}

bridge_error *ort_error(const struct ort *ort, OrtStatus *status) {
    if (!status) return NULL;
    bridge_error *error = oph_bridge_error(OPH_FAILED, "%s", ort->GetErrorMessage(status));
    ort->ReleaseStatus(status);
    return error;
}

bool ort_succeeded(const struct ort *ort, OrtStatus *status) {
    if (status) ort->ReleaseStatus(status);
    return !status;
}

/* ---- Tensors ---- */

/* One block holds the strings, their offsets and their bytes. */
bridge_error *ort_copy_strings(const struct ort *ort, const OrtValue *value, oph_tensor *view) {
    size_t count = (size_t)oph_count(view);
    size_t bytes = 0;
    if (!count) return NULL;
    ORT_TRY(GetStringTensorDataLength(value, &bytes));
    oph_string *strings = view->data = malloc(count * (sizeof *strings + sizeof(size_t)) + bytes);
    if (!strings) return oph_bridge_no_memory();
    size_t *offsets = (size_t *)(strings + count);
    char *text = (char *)(offsets + count);
    ORT_TRY(GetStringTensorContent(value, text, bytes, offsets, count));
    for (size_t i = 0; i < count; i++) {
        size_t end = i + 1 < count ? offsets[i + 1] : bytes;
        strings[i] = (oph_string){text + offsets[i], (int64_t)(end - offsets[i])};
    }
    return NULL;
}
