/* Compiles only if what the JAX bridge declares agrees with jaxlib's own header. */
#include <xla/ffi/api/c_api.h>

#include "declarations.h"

#define SAME_CONSTANT(ours, theirs, number)                                                        \
    _Static_assert(XLA_FFI_##theirs == (number), #theirs " differs");
#define SAME_DTYPE(ours, theirs, number) SAME_CONSTANT(ours, DataType_##theirs, number)
#define SAME_CODE(ours, theirs, number) SAME_CONSTANT(ours, Error_Code_##theirs, number)
XLA_CONSTANTS(SAME_CONSTANT)
XLA_DTYPES(SAME_DTYPE)
XLA_CODES(SAME_CODE)
_Static_assert(XLA_MINOR <= XLA_FFI_API_MINOR, "the version differs");

#define SAME_AS(ours, field, theirs, their_field)                                                  \
    _Static_assert(offsetof(xla_##ours, field) == offsetof(XLA_FFI_##theirs, their_field) &&       \
                       sizeof(((xla_##ours *)0)->field) ==                                         \
                           sizeof(((XLA_FFI_##theirs *)0)->their_field),                           \
                   #theirs "." #their_field " differs");
#define SAME(ours, theirs, field) SAME_AS(ours, field, theirs, field)
#define SAME_FUNCTION(name) SAME_AS(api, name, Api, XLA_FFI_##name)

/* XLA refuses arguments that are shorter than its own. */
#define WHOLE(ours, theirs)                                                                        \
    _Static_assert(sizeof(xla_##ours) == sizeof(XLA_FFI_##theirs), #theirs " differs");

/* clang-format off */
WHOLE(version, Api_Version) SAME(version, Api_Version, major_version)
SAME(version, Api_Version, minor_version)
SAME(metadata, Metadata, api_version) SAME(metadata, Metadata, traits)
SAME(metadata, Metadata, state_type_id)
SAME_AS(metadata_extension, base.type, Metadata_Extension, extension_base.type)
SAME(metadata_extension, Metadata_Extension, metadata)

SAME(bytes, ByteSpan, ptr) SAME(bytes, ByteSpan, len)
SAME(array, Array, dtype) SAME(array, Array, size) SAME(array, Array, data)
SAME(buffer, Buffer, dtype) SAME(buffer, Buffer, data) SAME(buffer, Buffer, rank)
SAME(buffer, Buffer, dims)
SAME(buffers, Args, size) SAME(buffers, Args, args)
SAME(buffers, Rets, size) SAME_AS(buffers, args, Rets, rets)
SAME(attributes, Attrs, size) SAME(attributes, Attrs, types) SAME(attributes, Attrs, names)
SAME(attributes, Attrs, attrs)
SAME(frame, CallFrame, extension_start) SAME(frame, CallFrame, api) SAME(frame, CallFrame, ctx)
SAME(frame, CallFrame, stage) SAME(frame, CallFrame, args) SAME(frame, CallFrame, rets)
SAME(frame, CallFrame, attrs)

WHOLE(error_arguments, Error_Create_Args) SAME(error_arguments, Error_Create_Args, message)
SAME(error_arguments, Error_Create_Args, errc)
WHOLE(type_info, TypeInfo) SAME(type_info, TypeInfo, deleter)
WHOLE(type_arguments, Type_Register_Args) SAME(type_arguments, Type_Register_Args, name)
SAME(type_arguments, Type_Register_Args, type_id) SAME(type_arguments, Type_Register_Args, type_info)
WHOLE(state_arguments, State_Set_Args) SAME(state_arguments, State_Set_Args, ctx)
SAME(state_arguments, State_Set_Args, stage) SAME(state_arguments, State_Set_Args, type_id)
SAME(state_arguments, State_Set_Args, state)
WHOLE(state_arguments, State_Get_Args) SAME(state_arguments, State_Get_Args, ctx)
SAME(state_arguments, State_Get_Args, stage) SAME(state_arguments, State_Get_Args, type_id)
SAME(state_arguments, State_Get_Args, state)
WHOLE(stream_arguments, Stream_Get_Args) SAME(stream_arguments, Stream_Get_Args, ctx)
SAME(stream_arguments, Stream_Get_Args, stream)
WHOLE(ordinal_arguments, DeviceOrdinal_Get_Args) SAME(ordinal_arguments, DeviceOrdinal_Get_Args, ctx)
SAME(ordinal_arguments, DeviceOrdinal_Get_Args, device_ordinal)

SAME_FUNCTION(Error_Create) SAME_FUNCTION(Stream_Get) SAME_FUNCTION(Type_Register)
SAME_FUNCTION(State_Set) SAME_FUNCTION(State_Get) SAME_FUNCTION(DeviceOrdinal_Get)
    /* clang-format on */
