/* Every constant, size, field and table slot of the ABI. A line that has been released never
 * changes, but for the SIZE of a struct that starts with `size`, when a field is appended to it. */
#include <ophost/bridges.h>

#define CONSTANT(name, value) _Static_assert((name) == (value), #name " has changed")
#define TYPE(name, type)                                                                           \
    _Static_assert(__builtin_types_compatible_p(name, type), #name " has changed")
#define SIZE(type, bytes)                                                                          \
    _Static_assert(sizeof(type) == (bytes), "the size of " #type " has changed")
#define FIELD(owner, offset, name, ...)                                                            \
    _Static_assert(                                                                                \
        offsetof(owner, name) == (offset) &&                                                       \
            __builtin_types_compatible_p(__typeof__(((owner *)NULL)->name), __VA_ARGS__),          \
        #owner "." #name " has moved, or has another type")

TYPE(oph_code, int32_t);
TYPE(oph_dtype, int32_t);
TYPE(oph_dim, int64_t);
TYPE(oph_task, void (*)(void *, int64_t, int64_t, int64_t));
TYPE(__typeof__(&oph_plugin_entry), const oph_plugin *(*)(const oph_api *));

CONSTANT(OPH_DIM_UNKNOWN, -0x4000000000000000);
CONSTANT(OPH_OK, 0);
CONSTANT(OPH_FAILED, 1);
CONSTANT(OPH_INVALID_ARGUMENT, 2);
CONSTANT(OPH_NOT_FOUND, 3);
CONSTANT(OPH_ALREADY_EXISTS, 4);
CONSTANT(OPH_OUT_OF_MEMORY, 5);
CONSTANT(OPH_OUT_OF_RANGE, 6);
CONSTANT(OPH_UNSUPPORTED, 7);
CONSTANT(OPH_BAD_FILE, 8);
CONSTANT(OPH_IO_ERROR, 9);
CONSTANT(OPH_CANCELLED, 10);
CONSTANT(OPH_DEADLINE_EXCEEDED, 11);
CONSTANT(OPH_LIMIT_EXCEEDED, 12);
CONSTANT(OPH_CRASHED, 13);
CONSTANT(OPH_UNAVAILABLE, 14);
CONSTANT(OPH_STATE_LOST, 15);
CONSTANT(OPH_LOG_DEBUG, 0);
CONSTANT(OPH_LOG_INFO, 1);
CONSTANT(OPH_LOG_WARNING, 2);
CONSTANT(OPH_LOG_ERROR, 3);
CONSTANT(OPH_FLOAT16, 0x11002);
CONSTANT(OPH_FLOAT32, 0x12002);
CONSTANT(OPH_FLOAT64, 0x14002);
CONSTANT(OPH_BFLOAT16, 0x11004);
CONSTANT(OPH_INT8, 0x10800);
CONSTANT(OPH_INT16, 0x11000);
CONSTANT(OPH_INT32, 0x12000);
CONSTANT(OPH_INT64, 0x14000);
CONSTANT(OPH_UINT8, 0x10801);
CONSTANT(OPH_UINT16, 0x11001);
CONSTANT(OPH_UINT32, 0x12001);
CONSTANT(OPH_UINT64, 0x14001);
CONSTANT(OPH_BOOL, 0x10806);
CONSTANT(OPH_STRING, 0x18003);
CONSTANT(OPH_HANDLE, 0x14003);
CONSTANT(OPH_DTYPE_UNKNOWN, 0);
CONSTANT(OPH_MAX_RANK, 32);
CONSTANT(OPH_DEVICE_CPU, 1);
CONSTANT(OPH_DEVICE_CUDA, 2);
CONSTANT(OPH_DEVICE_OTHER, 12);
CONSTANT(OPH_RANK_UNKNOWN, -1);
CONSTANT(OPH_ATTRIBUTE_INT, 1);
CONSTANT(OPH_ATTRIBUTE_FLOAT, 2);
CONSTANT(OPH_ATTRIBUTE_STRING, 3);
CONSTANT(OPH_ATTRIBUTE_PATH, 4);
CONSTANT(OPH_ATTRIBUTE_TENSOR, 5);
CONSTANT(OPH_ATTRIBUTE_INTS, 6);
CONSTANT(OPH_ATTRIBUTE_FLOATS, 7);
CONSTANT(OPH_ATTRIBUTE_STRINGS, 8);
CONSTANT(OPH_ATTRIBUTE_GRAPH, 9);
CONSTANT(OPH_OP_EFFECT, 1);
CONSTANT(OPH_OP_THREAD_SAFE, 2);
CONSTANT(OPH_OP_ALIASES_INPUT, 4);
CONSTANT(OPH_OP_REPLACES_DEFINITION, 8);
CONSTANT(OPH_RESOURCE_THREAD_SAFE, 1);
CONSTANT(OPH_PLUGIN_UNLOADABLE, 1);
CONSTANT(OPH_PLUGIN_BFLOAT16, 2);
CONSTANT(OPH_MAX_VALUES, 64);
CONSTANT(OPH_HOST_RELOAD, 1);
CONSTANT(OPH_HOST_NO_SEARCH, 2);
CONSTANT(OPH_ARGUMENT_OPTIONAL, 1);
CONSTANT(OPH_ARGUMENT_VARIADIC, 2);
CONSTANT(OPH_ARGUMENT_MUTABLE, 4);
CONSTANT(OPH_OP_LOADS_RESOURCE, 0x10000);
CONSTANT(OPH_OP_HAS_STATE, 0x20000);
CONSTANT(OPH_OP_PREPARES, 0x40000);
CONSTANT(OPH_OP_HAS_DEFINITION, 0x80000);
CONSTANT(OPH_FORMAT_ONNX, 0);
CONSTANT(OPH_FORMAT_ONNX_TEXT, 1);
CONSTANT(OPH_SAVE_EXTERNAL_DATA, 1);
CONSTANT(OPH_VALUE_INPUT, 1);
CONSTANT(OPH_VALUE_OUTPUT, 2);
CONSTANT(OPH_VALUE_CONSTANT, 4);
CONSTANT(OPH_VALUE_PARAMETER, 8);
CONSTANT(OPH_VALUE_MUTABLE, 16);
CONSTANT(OPH_SESSION_OWN_CONTAINERS, 1);
CONSTANT(OPH_SESSION_KEEP_ON_DEVICE, 2);
CONSTANT(OPH_SESSION_STRICT_SHAPES, 4);
CONSTANT(OPH_STATE_SKIP_UNSAVABLE, 1);
CONSTANT(OPH_SESSION_NO_REWRITES, 8);

SIZE(oph_string, 16);
FIELD(oph_string, 0, data, const char *);
FIELD(oph_string, 8, length, int64_t);

SIZE(oph_tensor, 48);
FIELD(oph_tensor, 0, data, void *);
FIELD(oph_tensor, 8, device_type, int32_t);
FIELD(oph_tensor, 12, device_index, int32_t);
FIELD(oph_tensor, 16, rank, int32_t);
FIELD(oph_tensor, 20, dtype, oph_dtype);
FIELD(oph_tensor, 24, shape, const int64_t *);
FIELD(oph_tensor, 32, strides, const int64_t *);
FIELD(oph_tensor, 40, byte_offset, uint64_t);

SIZE(oph_type, 40);
FIELD(oph_type, 0, size, uint64_t);
FIELD(oph_type, 8, dtype, oph_dtype);
FIELD(oph_type, 12, rank, int32_t);
FIELD(oph_type, 16, dims, const oph_dim *);
FIELD(oph_type, 24, dim_names, const char *const *);
FIELD(oph_type, 32, resource_type, const char *);

SIZE(oph_attribute, 72);
FIELD(oph_attribute, 0, size, uint64_t);
FIELD(oph_attribute, 8, name, const char *);
FIELD(oph_attribute, 16, kind, int64_t);
FIELD(oph_attribute, 24, count, int64_t);
FIELD(oph_attribute, 32, ints, const int64_t *);
FIELD(oph_attribute, 40, floats, const float *);
FIELD(oph_attribute, 48, strings, const oph_string *);
FIELD(oph_attribute, 56, tensor, const oph_tensor *);
FIELD(oph_attribute, 64, graph, struct oph_graph *);

SIZE(oph_device, 168);
FIELD(oph_device, 0, size, uint64_t);
FIELD(oph_device, 8, name, const char *);
FIELD(oph_device, 16, type, int64_t);
FIELD(oph_device, 24, count, oph_code (*)(oph_call *, int64_t *));
FIELD(oph_device, 32, allocate, oph_code (*)(oph_call *, uint64_t, void **));
FIELD(oph_device, 40, free, void (*)(oph_call *, void *));
FIELD(oph_device, 48, create_stream, oph_code (*)(oph_call *, void **));
FIELD(oph_device, 56, destroy_stream, void (*)(oph_call *, void *));
FIELD(oph_device, 64, synchronize, oph_code (*)(oph_call *, void *));
FIELD(oph_device, 72, copy,
      oph_code (*)(oph_call *, void *, const oph_tensor *, const oph_tensor *));
FIELD(oph_device, 80, create_event, oph_code (*)(oph_call *, void **));
FIELD(oph_device, 88, destroy_event, void (*)(oph_call *, void *));
FIELD(oph_device, 96, record_event, oph_code (*)(oph_call *, void *, void *));
FIELD(oph_device, 104, wait_event, oph_code (*)(oph_call *, void *, void *));
FIELD(oph_device, 112, enter, oph_code (*)(oph_call *, int64_t *));
FIELD(oph_device, 120, leave, oph_code (*)(oph_call *, int64_t));
FIELD(oph_device, 128, user_data, void *);
FIELD(oph_device, 136, check, oph_code (*)(oph_call *));
FIELD(oph_device, 144, query_event, oph_code (*)(oph_call *, void *, int64_t *));
FIELD(oph_device, 152, find_capture, oph_code (*)(oph_call *, void *, uint64_t *));
FIELD(oph_device, 160, watch_capture, oph_code (*)(oph_call *, void *, void (*)(void *), void *));

SIZE(oph_call, 120);
FIELD(oph_call, 0, size, uint64_t);
FIELD(oph_call, 8, api, const oph_api *);
FIELD(oph_call, 16, inputs, const oph_tensor *const *);
FIELD(oph_call, 24, outputs, const oph_tensor *const *);
FIELD(oph_call, 32, input_count, int64_t);
FIELD(oph_call, 40, output_count, int64_t);
FIELD(oph_call, 48, attributes, const oph_attribute *const *);
FIELD(oph_call, 56, attribute_count, int64_t);
FIELD(oph_call, 64, user_data, void *);
FIELD(oph_call, 72, state, void *);
FIELD(oph_call, 80, prepared, const void *const *);
FIELD(oph_call, 88, thread_count, int64_t);
FIELD(oph_call, 96, values_wanted, int64_t);
FIELD(oph_call, 104, device_index, int64_t);
FIELD(oph_call, 112, stream, void *);

SIZE(oph_op, 160);
FIELD(oph_op, 0, size, uint64_t);
FIELD(oph_op, 8, signature, const char *);
FIELD(oph_op, 16, doc, const char *);
FIELD(oph_op, 24, compute, oph_code (*)(oph_call *));
FIELD(oph_op, 32, infer, oph_code (*)(oph_call *));
FIELD(oph_op, 40, create, oph_code (*)(oph_call *, void **));
FIELD(oph_op, 48, destroy, void (*)(oph_call *, void *));
FIELD(oph_op, 56, prepare, oph_code (*)(oph_call *, int64_t, const oph_tensor *));
FIELD(oph_op, 64, flags, uint64_t);
FIELD(oph_op, 72, since, int64_t);
FIELD(oph_op, 80, domain, const char *);
FIELD(oph_op, 88, shape_only_inputs, uint64_t);
FIELD(oph_op, 96, gradient, const char *);
FIELD(oph_op, 104, samples, const char *);
FIELD(oph_op, 112, user_data, void *);
FIELD(oph_op, 120, release_user_data, void (*)(void *));
FIELD(oph_op, 128, definition, const char *);
FIELD(oph_op, 136, define, oph_code (*)(oph_call *, const char **));
FIELD(oph_op, 144, spellings, const char *const *);
FIELD(oph_op, 152, in_place_inputs, uint64_t);

SIZE(oph_kernel, 56);
FIELD(oph_kernel, 0, size, uint64_t);
FIELD(oph_kernel, 8, op, const char *);
FIELD(oph_kernel, 16, since, int64_t);
FIELD(oph_kernel, 24, device, const char *);
FIELD(oph_kernel, 32, dtype, oph_dtype);
FIELD(oph_kernel, 36, host_inputs, uint32_t);
FIELD(oph_kernel, 40, compute, oph_code (*)(oph_call *));
FIELD(oph_kernel, 48, user_data, void *);

SIZE(oph_resource_type, 88);
FIELD(oph_resource_type, 0, size, uint64_t);
FIELD(oph_resource_type, 8, name, const char *);
FIELD(oph_resource_type, 16, version, int64_t);
FIELD(oph_resource_type, 24, flags, uint64_t);
FIELD(oph_resource_type, 32, destroy, void (*)(oph_call *, void *));
FIELD(oph_resource_type, 40, describe, void (*)(oph_call *, const void *, char *, uint64_t));
FIELD(oph_resource_type, 48, bytes, uint64_t (*)(oph_call *, const void *));
FIELD(oph_resource_type, 56, user_data, void *);
FIELD(oph_resource_type, 64, save, oph_code (*)(oph_call *, const void *));
FIELD(oph_resource_type, 72, restore,
      oph_code (*)(oph_call *, void *, const void *, uint64_t, int64_t));
FIELD(oph_resource_type, 80, state_version, int64_t);

SIZE(oph_plugin, 80);
FIELD(oph_plugin, 0, size, uint64_t);
FIELD(oph_plugin, 8, domain, const char *);
FIELD(oph_plugin, 16, ops, const oph_op *const *);
FIELD(oph_plugin, 24, resource_types, const oph_resource_type *const *);
FIELD(oph_plugin, 32, kernels, const oph_kernel *const *);
FIELD(oph_plugin, 40, devices, const oph_device *const *);
FIELD(oph_plugin, 48, flags, uint64_t);
FIELD(oph_plugin, 56, domain_version, int64_t);
FIELD(oph_plugin, 64, oldest_api_version, int64_t);
FIELD(oph_plugin, 72, needed_feature, const char *);

SIZE(oph_api, 248);
FIELD(oph_api, 0, size, uint64_t);
FIELD(oph_api, 8, version, int64_t);
FIELD(oph_api, 16, fail, oph_code (*)(oph_call *, oph_code, const char *));
FIELD(oph_api, 24, fail_format, oph_code (*)(oph_call *, oph_code, const char *, va_list));
FIELD(oph_api, 32, log, void (*)(oph_call *, int32_t, const char *));
FIELD(oph_api, 40, log_format, void (*)(oph_call *, int32_t, const char *, va_list));
FIELD(oph_api, 48, allocate, void *(*)(oph_call *, uint64_t));
FIELD(oph_api, 56, free, void (*)(oph_call *, void *));
FIELD(oph_api, 64, scratch, void *(*)(oph_call *, uint64_t));
FIELD(oph_api, 72, cancelled, oph_code (*)(oph_call *));
FIELD(oph_api, 80, parallel_for, void (*)(oph_call *, int64_t, int64_t, oph_task, void *));
FIELD(oph_api, 88, find_attribute, const oph_attribute *(*)(oph_call *, const char *));
FIELD(oph_api, 96, dtype_text, const char *(*)(oph_call *, oph_dtype));
FIELD(oph_api, 104, shape_text, const char *(*)(oph_call *, int32_t, const oph_dim *));
FIELD(oph_api, 112, allocate_output,
      const oph_tensor *(*)(oph_call *, int64_t, int32_t, const int64_t *));
FIELD(oph_api, 120, device_scratch, void *(*)(oph_call *, uint64_t));
FIELD(oph_api, 128, upload, const void *(*)(oph_call *, oph_resource *, const void *, uint64_t));
FIELD(oph_api, 136, allocate_prepared, void *(*)(oph_call *, uint64_t));
FIELD(oph_api, 144, input_type, const oph_type *(*)(oph_call *, int64_t));
FIELD(oph_api, 152, output_type, const oph_type *(*)(oph_call *, int64_t));
FIELD(oph_api, 160, input_constant, const oph_tensor *(*)(oph_call *, int64_t));
FIELD(oph_api, 168, input_values, const oph_dim *(*)(oph_call *, int64_t, int64_t *));
FIELD(oph_api, 176, set_output_dtype, oph_code (*)(oph_call *, int64_t, oph_dtype));
FIELD(oph_api, 184, set_output_shape, oph_code (*)(oph_call *, int64_t, int32_t, const oph_dim *));
FIELD(oph_api, 192, set_output_values, oph_code (*)(oph_call *, int64_t, int64_t, const oph_dim *));
FIELD(oph_api, 200, output_resource, oph_code (*)(oph_call *, int64_t, void *));
FIELD(oph_api, 208, resource_instance, void *(*)(oph_call *, oph_resource *));
FIELD(oph_api, 216, retain, void (*)(oph_call *, oph_resource *));
FIELD(oph_api, 224, release, void (*)(oph_call *, oph_resource *));
FIELD(oph_api, 232, load_resource,
      oph_code (*)(oph_call *, const char *, const oph_attribute *const *, int64_t,
                   oph_resource **));
FIELD(oph_api, 240, write_state, oph_code (*)(oph_call *, const void *, uint64_t));

SIZE(oph_host_options, 72);
FIELD(oph_host_options, 0, size, uint64_t);
FIELD(oph_host_options, 8, flags, uint64_t);
FIELD(oph_host_options, 16, threads, int64_t);
FIELD(oph_host_options, 24, plugin_path, const char *);
FIELD(oph_host_options, 32, allocate, void *(*)(void *, uint64_t, uint64_t));
FIELD(oph_host_options, 40, free, void (*)(void *, void *, uint64_t));
FIELD(oph_host_options, 48, log, void (*)(void *, int32_t, const char *));
FIELD(oph_host_options, 56, user_data, void *);
FIELD(oph_host_options, 64, find_plugin, uint64_t (*)(void *, const char *, char *, uint64_t));

SIZE(oph_argument_info, 72);
FIELD(oph_argument_info, 0, size, uint64_t);
FIELD(oph_argument_info, 8, name, const char *);
FIELD(oph_argument_info, 16, flags, uint64_t);
FIELD(oph_argument_info, 24, type_variable, const char *);
FIELD(oph_argument_info, 32, resource_type, const char *);
FIELD(oph_argument_info, 40, dtypes, const oph_dtype *);
FIELD(oph_argument_info, 48, dtype_count, int64_t);
FIELD(oph_argument_info, 56, dims, const char *const *);
FIELD(oph_argument_info, 64, dim_count, int64_t);

SIZE(oph_attribute_info, 40);
FIELD(oph_attribute_info, 0, size, uint64_t);
FIELD(oph_attribute_info, 8, name, const char *);
FIELD(oph_attribute_info, 16, flags, uint64_t);
FIELD(oph_attribute_info, 24, kind, int64_t);
FIELD(oph_attribute_info, 32, default_value, const oph_attribute *);

SIZE(oph_op_info, 128);
FIELD(oph_op_info, 0, size, uint64_t);
FIELD(oph_op_info, 8, domain, const char *);
FIELD(oph_op_info, 16, name, const char *);
FIELD(oph_op_info, 24, since, int64_t);
FIELD(oph_op_info, 32, flags, uint64_t);
FIELD(oph_op_info, 40, signature, const char *);
FIELD(oph_op_info, 48, doc, const char *);
FIELD(oph_op_info, 56, gradient, const char *);
FIELD(oph_op_info, 64, samples, const char *);
FIELD(oph_op_info, 72, inputs, const oph_argument_info *const *);
FIELD(oph_op_info, 80, input_count, int64_t);
FIELD(oph_op_info, 88, outputs, const oph_argument_info *const *);
FIELD(oph_op_info, 96, output_count, int64_t);
FIELD(oph_op_info, 104, attributes, const oph_attribute_info *const *);
FIELD(oph_op_info, 112, attribute_count, int64_t);
FIELD(oph_op_info, 120, definition, const char *);

SIZE(oph_library_info, 120);
FIELD(oph_library_info, 0, size, uint64_t);
FIELD(oph_library_info, 8, path, const char *);
FIELD(oph_library_info, 16, domain, const char *);
FIELD(oph_library_info, 24, domain_version, int64_t);
FIELD(oph_library_info, 32, generation, int64_t);
FIELD(oph_library_info, 40, flags, uint64_t);
FIELD(oph_library_info, 48, ops, const oph_op_info *const *);
FIELD(oph_library_info, 56, op_count, int64_t);
FIELD(oph_library_info, 64, resource_types, const oph_resource_type *const *);
FIELD(oph_library_info, 72, resource_type_count, int64_t);
FIELD(oph_library_info, 80, kernels, const oph_kernel *const *);
FIELD(oph_library_info, 88, kernel_count, int64_t);
FIELD(oph_library_info, 96, reload_warning, const char *);
FIELD(oph_library_info, 104, devices, const oph_device *const *);
FIELD(oph_library_info, 112, device_count, int64_t);

SIZE(oph_npy_info, 24);
FIELD(oph_npy_info, 0, size, uint64_t);
FIELD(oph_npy_info, 8, layout, const oph_tensor *);
FIELD(oph_npy_info, 16, element_bytes, int64_t);

SIZE(oph_resource_info, 128);
FIELD(oph_resource_info, 0, size, uint64_t);
FIELD(oph_resource_info, 8, id, int64_t);
FIELD(oph_resource_info, 16, type, const char *);
FIELD(oph_resource_info, 24, type_version, int64_t);
FIELD(oph_resource_info, 32, container, const char *);
FIELD(oph_resource_info, 40, name, const char *);
FIELD(oph_resource_info, 48, creator, const char *);
FIELD(oph_resource_info, 56, description, const char *);
FIELD(oph_resource_info, 64, bytes, uint64_t);
FIELD(oph_resource_info, 72, device, const char *);
FIELD(oph_resource_info, 80, container_references, int64_t);
FIELD(oph_resource_info, 88, session_references, int64_t);
FIELD(oph_resource_info, 96, run_references, int64_t);
FIELD(oph_resource_info, 104, handle_references, int64_t);
FIELD(oph_resource_info, 112, plugin_references, int64_t);
FIELD(oph_resource_info, 120, holders, const char *);

SIZE(oph_ledger_info, 64);
FIELD(oph_ledger_info, 0, size, uint64_t);
FIELD(oph_ledger_info, 8, resources, const oph_resource_info *const *);
FIELD(oph_ledger_info, 16, resource_count, int64_t);
FIELD(oph_ledger_info, 24, created_count, int64_t);
FIELD(oph_ledger_info, 32, destroyed_count, int64_t);
FIELD(oph_ledger_info, 40, state_count, int64_t);
FIELD(oph_ledger_info, 48, session_count, int64_t);
FIELD(oph_ledger_info, 56, library_count, int64_t);

SIZE(oph_node, 88);
FIELD(oph_node, 0, size, uint64_t);
FIELD(oph_node, 8, domain, const char *);
FIELD(oph_node, 16, op, const char *);
FIELD(oph_node, 24, name, const char *);
FIELD(oph_node, 32, inputs, const char *const *);
FIELD(oph_node, 40, input_count, int64_t);
FIELD(oph_node, 48, outputs, const char *const *);
FIELD(oph_node, 56, output_count, int64_t);
FIELD(oph_node, 64, attributes, const oph_attribute *const *);
FIELD(oph_node, 72, attribute_count, int64_t);
FIELD(oph_node, 80, device, const char *);

SIZE(oph_value_info, 40);
FIELD(oph_value_info, 0, size, uint64_t);
FIELD(oph_value_info, 8, name, const char *);
FIELD(oph_value_info, 16, type, const oph_type *);
FIELD(oph_value_info, 24, flags, uint64_t);
FIELD(oph_value_info, 32, inferred, const oph_type *);

SIZE(oph_rewrite_info, 32);
FIELD(oph_rewrite_info, 0, size, uint64_t);
FIELD(oph_rewrite_info, 8, op, const oph_op_info *);
FIELD(oph_rewrite_info, 16, nodes, const char *const *);
FIELD(oph_rewrite_info, 24, node_count, int64_t);

SIZE(oph_graph_info, 136);
FIELD(oph_graph_info, 0, size, uint64_t);
FIELD(oph_graph_info, 8, name, const char *);
FIELD(oph_graph_info, 16, inputs, const oph_value_info *const *);
FIELD(oph_graph_info, 24, input_count, int64_t);
FIELD(oph_graph_info, 32, outputs, const oph_value_info *const *);
FIELD(oph_graph_info, 40, output_count, int64_t);
FIELD(oph_graph_info, 48, values, const oph_value_info *const *);
FIELD(oph_graph_info, 56, value_count, int64_t);
FIELD(oph_graph_info, 64, nodes, const oph_node *const *);
FIELD(oph_graph_info, 72, node_count, int64_t);
FIELD(oph_graph_info, 80, libraries, oph_library *const *);
FIELD(oph_graph_info, 88, library_count, int64_t);
FIELD(oph_graph_info, 96, paths, const char *const *);
FIELD(oph_graph_info, 104, path_count, int64_t);
FIELD(oph_graph_info, 112, captures, const char *const *const *);
FIELD(oph_graph_info, 120, rewrites, const oph_rewrite_info *const *);
FIELD(oph_graph_info, 128, rewrite_count, int64_t);

SIZE(oph_session_options, 48);
FIELD(oph_session_options, 0, size, uint64_t);
FIELD(oph_session_options, 8, threads, int64_t);
FIELD(oph_session_options, 16, memory_limit, uint64_t);
FIELD(oph_session_options, 24, deadline_microseconds, int64_t);
FIELD(oph_session_options, 32, flags, uint64_t);
FIELD(oph_session_options, 40, device, const char *);

SIZE(oph_step_info, 96);
FIELD(oph_step_info, 0, size, uint64_t);
FIELD(oph_step_info, 8, node, const char *);
FIELD(oph_step_info, 16, domain, const char *);
FIELD(oph_step_info, 24, op, const char *);
FIELD(oph_step_info, 32, depth, int64_t);
FIELD(oph_step_info, 40, start_nanoseconds, int64_t);
FIELD(oph_step_info, 48, end_nanoseconds, int64_t);
FIELD(oph_step_info, 56, output_names, const char *const *);
FIELD(oph_step_info, 64, outputs, const oph_tensor *const *);
FIELD(oph_step_info, 72, output_count, int64_t);
FIELD(oph_step_info, 80, device, const char *);
FIELD(oph_step_info, 88, source_device, const char *);

SIZE(oph_runner_options, 64);
FIELD(oph_runner_options, 0, size, uint64_t);
FIELD(oph_runner_options, 8, output_names, const char *const *);
FIELD(oph_runner_options, 16, output_count, int64_t);
FIELD(oph_runner_options, 24, deadline_microseconds, int64_t);
FIELD(oph_runner_options, 32, allocate_output, void *(*)(void *, int64_t, const oph_tensor *));
FIELD(oph_runner_options, 40, interrupted, int32_t (*)(void *));
FIELD(oph_runner_options, 48, observe, void (*)(void *, const oph_step_info *));
FIELD(oph_runner_options, 56, user_data, void *);

SIZE(oph_worker_options, 32);
FIELD(oph_worker_options, 0, size, uint64_t);
FIELD(oph_worker_options, 8, memory_limit, uint64_t);
FIELD(oph_worker_options, 16, grace_microseconds, int64_t);
FIELD(oph_worker_options, 24, save_crashes, const char *);

SIZE(oph_worker_info, 56);
FIELD(oph_worker_info, 0, size, uint64_t);
FIELD(oph_worker_info, 8, process_id, int64_t);
FIELD(oph_worker_info, 16, restart_count, int64_t);
FIELD(oph_worker_info, 24, resident_bytes, uint64_t);
FIELD(oph_worker_info, 32, delay_microseconds, int64_t);
FIELD(oph_worker_info, 40, id, int64_t);
FIELD(oph_worker_info, 48, name, const char *);

SIZE(oph_caller_options, 48);
FIELD(oph_caller_options, 0, size, uint64_t);
FIELD(oph_caller_options, 8, output_names, const char *const *);
FIELD(oph_caller_options, 16, output_count, int64_t);
FIELD(oph_caller_options, 24, allocate_output, void *(*)(void *, int64_t, const oph_tensor *));
FIELD(oph_caller_options, 32, interrupted, int32_t (*)(void *));
FIELD(oph_caller_options, 40, receive, void (*)(void *, oph_runner *));

SIZE(oph_watch_point, 64);
FIELD(oph_watch_point, 0, size, uint64_t);
FIELD(oph_watch_point, 8, name, const char *);
FIELD(oph_watch_point, 16, kind, const char *);
FIELD(oph_watch_point, 24, node, const char *);
FIELD(oph_watch_point, 32, domain, const char *);
FIELD(oph_watch_point, 40, op, const char *);
FIELD(oph_watch_point, 48, body, const char *);
FIELD(oph_watch_point, 56, tensor, const oph_tensor *);

SIZE(oph_watch_options, 48);
FIELD(oph_watch_options, 0, size, uint64_t);
FIELD(oph_watch_options, 8, patterns, const char *const *);
FIELD(oph_watch_options, 16, pattern_count, int64_t);
FIELD(oph_watch_options, 24, folder, const char *);
FIELD(oph_watch_options, 32, visit, void (*)(void *, const oph_watch_point *));
FIELD(oph_watch_options, 40, user_data, void *);
