/* Parameters. */
#include "tensor/parameter.h"

static void destroy(struct owner *owner) {
    oph_parameter *parameter = CONTAINER_OF(owner, oph_parameter, owner);
    oph_value_release(parameter->value);
    lock_destroy(&parameter->lock);
    host_free(parameter);
}

oph_error *parameter_create(oph_value *initial, oph_parameter **out_parameter) {
    oph_parameter *parameter = host_allocate(initial->arena.host, sizeof *parameter);
    NEED(*out_parameter = parameter);
    owner_init(&parameter->owner, destroy);
    parameter->host = initial->arena.host;
    lock_init(&parameter->lock);
    oph_value_retain(initial);
    atomic_init(&parameter->value, initial);
    return NULL;
}

oph_error *oph_parameter_create(oph_host *host, const oph_tensor *initial,
                                oph_parameter **out_parameter) {
    REQUIRE(out_parameter);
    *out_parameter = NULL;
    REQUIRE(host);
    REQUIRE(initial);
    oph_value *value = NULL;
    TRY(value_copy(host, initial, &value));
    oph_error *error = parameter_create(value, out_parameter);
    oph_value_release(value);
    return error;
}

static oph_error *check_like(const oph_value *model, const oph_value *value) {
    oph_type wanted = type_of(&model->tensor);
    oph_type given = type_of(&value->tensor);
    if (given.dtype != wanted.dtype || !shape_equal(&value->tensor, wanted.rank, wanted.dims))
        return error_new(OPH_INVALID_ARGUMENT, "cannot assign %s to a parameter of %s",
                         TYPE_TEXT(&given, NULL), TYPE_TEXT(&wanted, NULL));
    if (value->arena.host == model->arena.host) return NULL;
    return error_new(OPH_INVALID_ARGUMENT, "the value belongs to another host than the parameter");
}

oph_error *oph_parameter_assign_value(oph_parameter *parameter, oph_value *value) {
    REQUIRE(parameter);
    REQUIRE(value);
    oph_value *current = parameter_current(parameter);
    oph_error *error = check_like(current, value);
    oph_value_release(current);
    TRY(error);
    oph_value_retain(value);
    lock_acquire(&parameter->lock);
    oph_value *old = atomic_exchange(&parameter->value, value);
    lock_release(&parameter->lock);
    oph_value_release(old);
    return NULL;
}

oph_value *parameter_current(oph_parameter *parameter) {
    lock_acquire(&parameter->lock);
    oph_value *value = parameter->value;
    oph_value_retain(value);
    lock_release(&parameter->lock);
    return value;
}

void oph_parameter_retain(oph_parameter *parameter) {
    if (parameter) owner_retain(&parameter->owner);
}

void oph_parameter_release(oph_parameter *parameter) {
    if (parameter) owner_release(&parameter->owner);
}
