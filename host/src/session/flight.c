/* What a flight keeps, and what it refuses. */
#include "session/flight.h"

#include "session/kernel.h"

oph_error *flight_cannot_capture(const char *what) {
    return error_new(OPH_UNSUPPORTED,
                     "it %s, which a replay cannot do; call it outside the stream's capture", what);
}

/* ---- Resources ---- */

static void release(void *resource) {
    resource_release(resource, HOLDER_RUN);
}

static void release_captured(void *object) {
    oph_resource *resource = object;
    resource->capture_count--;
    release(resource);
}

static oph_error *keep(struct flight *flight, oph_resource *resource) {
    resource_retain(resource, HOLDER_RUN);
    if (flight->is_captured) resource->capture_count++;
    NEED(arena_defer(&flight->kept, flight->is_captured ? release_captured : release, resource));
    return NULL;
}

oph_error *flight_keep_inputs(struct flight *flight, const struct step *step) {
    for (int64_t i = 0; flight->is_captured && i < step->call.base.output_count; i++)
        if (step_output(step, i) && step_output(step, i)->tensor.dtype == OPH_HANDLE)
            return flight_cannot_capture("gives a resource");
    for (int64_t i = 0; i < step->call.base.input_count; i++)
        if (step_input(step, i) && step_input(step, i)->tensor.dtype == OPH_HANDLE)
            TRY(keep(flight, handle_of(&step_input(step, i)->tensor)));
    return NULL;
}

oph_error *flight_keep_held(struct flight *flight, const struct slot *slot) {
    return slot->held ? keep(flight, slot->held) : NULL;
}

/* ---- Copies ---- */

static const struct step *find_reader_on_cpu(const struct step *copy) {
    for (const struct step *step = copy + 1; step < copy->frame->end; step++)
        for (int64_t i = 0; !step->call.site->device && i < step->planned->input_count; i++)
            if (step_input(step, i) == step_output(copy, 0)) return step;
    return NULL;
}

static oph_error *check_download(const struct flight *flight, struct step *copy) {
    const struct slot *from = step_input(copy, 0);
    const struct device *device = thread_device_of(copy->frame->thread, &from->tensor);
    const struct step *reader = find_reader_on_cpu(copy);
    if (reader) {
        copy->error_has_location = true;
        return location_error(&reader->call.site->location,
                              error_new(OPH_UNSUPPORTED,
                                        "it has no %s kernel for these types, and a call on a "
                                        "stream does not fall back to the CPU",
                                        device->kind->descriptor.name));
    }
    if (!flight->is_captured) return NULL;
    return flight_cannot_capture(text_add(TEXT(256),
                                          "reads \"%s\" on the host, after a copy from %s",
                                          from->planned->variable->name, device->name));
}

oph_error *flight_check_copy(const struct flight *flight, struct step *copy) {
    const struct slot *from = step_input(copy, 0);
    const struct device *device = step_output(copy, 0)->planned->device;
    if (!device) return check_download(flight, copy);
    const char *name = from->planned->variable->name;
    if (from->planned->is_on_any_device && from->tensor.rank)
        return error_new(OPH_INVALID_ARGUMENT, "\"%s\" is on cpu, but the call is on %s; move it",
                         name, device->name);
    if (!flight->is_captured) return NULL;
    return flight_cannot_capture(
        text_add(TEXT(256), "copies \"%s\" from cpu to %s", name, device->name));
}
