/* A plugin that wraps a library, yajl. Its op says whether some bytes are JSON. */
#include <stdbool.h>

#include <ophost/plugin.h>
#include <yajl/yajl_parse.h>

static oph_code is_json(oph_call *call) {
    const oph_tensor *text = oph_input(call, 0);
    yajl_handle parser = yajl_alloc(NULL, NULL, NULL);
    if (!parser) return oph_fail(call, OPH_OUT_OF_MEMORY, "no memory for a parser");
    const bool is_valid = yajl_parse(parser, oph_u8(text), oph_count(text)) == yajl_status_ok &&
                          yajl_complete_parse(parser) == yajl_status_ok;
    yajl_free(parser);
    *oph_u8(oph_output(call, 0)) = is_valid;
    return OPH_OK;
}

static const oph_op is_json_op = {
    .size = sizeof(oph_op),
    .signature = "IsJson(text: uint8[N]) -> (valid: bool[])",
    .doc = "Says whether the bytes are one JSON value.",
    .compute = is_json,
};

OPH_PLUGIN("com.example.json", &is_json_op)
