/* The example's Halve as a handler of XLA's FFI, for that op alone. */
#include <xla/ffi/api/c_api.h>

__attribute__((visibility("default"))) XLA_FFI_Error *halve(XLA_FFI_CallFrame *frame) {
    if (frame->extension_start && frame->extension_start->type == XLA_FFI_Extension_Metadata) {
        XLA_FFI_Metadata *metadata =
            ((XLA_FFI_Metadata_Extension *)frame->extension_start)->metadata;
        metadata->api_version = (XLA_FFI_Api_Version){XLA_FFI_Api_Version_STRUCT_SIZE, NULL,
                                                      XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR};
        metadata->traits = 0;
        return NULL;
    }
    const XLA_FFI_Buffer *x = frame->args.args[0], *y = frame->rets.rets[0];
    int64_t count = 1;
    for (int64_t i = 0; i < x->rank; i++) count *= x->dims[i];
    for (int64_t i = 0; i < count; i++) ((float *)y->data)[i] = ((const float *)x->data)[i] / 2;
    return NULL;
}
