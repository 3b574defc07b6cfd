/* A plugin that throws from the callback that its attribute `from` names. */
#include <string_view>

#include <ophost/plugin.hpp>

namespace {

void throw_if_chosen(oph_call *call, std::string_view callback) {
    if (callback == oph_string_attribute(call, 0))
        throw std::runtime_error("100%s thrown from " + std::string(callback));
}

oph_code infer(oph_call *call) {
    throw_if_chosen(call, "infer");
    return OPH_OK;
}

oph_code create(oph_call *call, void **out_state) {
    throw_if_chosen(call, "create");
    *out_state = call;
    return OPH_OK;
}

oph_code prepare(oph_call *call, int64_t, const oph_tensor *) {
    throw_if_chosen(call, "prepare");
    return OPH_OK;
}

void destroy(oph_call *, void *) {
    throw std::runtime_error("thrown from destroy");
}

void release_user_data(void *) {
    throw std::runtime_error("dropped");
}

oph_code compute(oph_call *call) {
    throw_if_chosen(call, "compute");
    std::string_view from = oph_string_attribute(call, 0);
    if (from == "new") throw std::bad_alloc();
    oph::parallel_for(call, 64, 1, [&](int64_t, int64_t end, int64_t) {
        if (from == "task" && end == 64) throw 7;
    });
    return oph_output_resource(call, 0, call);
}

void describe(oph_call *, const void *, char *, uint64_t) {
    throw std::runtime_error("thrown from describe");
}

uint64_t bytes(oph_call *, const void *) {
    throw std::runtime_error("thrown from bytes");
}

constexpr oph_op op = [] {
    oph_op made = oph::make_op<compute>(
        "Throw<from: string>(x: float32) -> (thing: resource<throwing.Thing>)", "Throws.");
    made.infer = oph::guarded<infer>;
    made.create = oph::guarded<create>;
    made.prepare = oph::guarded<prepare>;
    made.destroy = oph::guarded<destroy>;
    made.release_user_data = oph::guarded<release_user_data>;
    return made;
}();

constexpr oph_resource_type thing = [] {
    oph_resource_type made{};
    made.size = sizeof made;
    made.name = "throwing.Thing";
    made.destroy = oph::guarded<destroy>;
    made.describe = oph::guarded<describe>;
    made.bytes = oph::guarded<bytes>;
    return made;
}();

constexpr const oph_op *ops[] = {&op, nullptr};
constexpr const oph_resource_type *types[] = {&thing, nullptr};

constexpr oph_plugin plugin = [] {
    oph_plugin made{};
    made.size = sizeof made;
    made.domain = "throwing";
    made.ops = ops;
    made.resource_types = types;
    return made;
}();

} // namespace

const oph_plugin *oph_plugin_entry(const oph_api *) {
    return &plugin;
}
