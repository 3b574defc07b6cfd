/* Copying a value into a parameter, or out of it, in host memory or on a device. */
#include "loader/loader.h"
#include "tensor/parameter.h"

static oph_error *copy_in_place(oph_host *host, const oph_tensor *tensor, oph_value **out_copy) {
    if (tensor_is_on_host(tensor)) return value_copy(host, tensor, out_copy);
    oph_tensor dense;
    struct device *device = NULL;
    TRY(device_check_view(tensor, &dense));
    TRY(loader_find_device_of(host, tensor, &device));
    oph_error *error = device_copy_value(host, device, device, &dense, out_copy);
    oph_library_release(device->kind->library);
    return error;
}

oph_error *oph_parameter_assign(oph_parameter *parameter, const oph_tensor *tensor) {
    REQUIRE(parameter);
    REQUIRE(tensor);
    oph_value *copy = NULL;
    TRY(copy_in_place(parameter->host, tensor, &copy));
    oph_error *error = oph_parameter_assign_value(parameter, copy);
    oph_value_release(copy);
    return error;
}

oph_error *oph_parameter_fetch(oph_parameter *parameter, oph_value **out_value) {
    REQUIRE(out_value);
    *out_value = NULL;
    REQUIRE(parameter);
    oph_value *current = parameter_current(parameter);
    oph_error *error = device_value_on_host(current, out_value);
    oph_value_retain(*out_value);
    oph_value_release(current);
    return error;
}

oph_value *oph_parameter_read(oph_parameter *parameter) {
    oph_value *value = NULL;
    oph_error_release(oph_parameter_fetch(parameter, &value));
    return value;
}
