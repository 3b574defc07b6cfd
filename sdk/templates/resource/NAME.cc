/* The @NAME@ plugin: a table that is loaded once, and an op that reads it. */
#include <cinttypes>
#include <cstdio>
#include <memory>
#include <vector>

#include <ophost/plugin.hpp>

namespace {

constexpr int largest_size = 1 << 24;

struct table {
    std::vector<int64_t> squares;
};

/* ---- The resource ---- */

/* Only the host counts references, and it calls this after the last has gone. */
void destroy_table(oph_call *, void *instance) {
    delete static_cast<table *>(instance);
}

void describe_table(oph_call *, const void *instance, char *text, uint64_t capacity) {
    const auto &squares = static_cast<const table *>(instance)->squares;
    (void)std::snprintf(text, capacity, "%zu squares", squares.size());
}

uint64_t table_bytes(oph_call *, const void *instance) {
    const auto &squares = static_cast<const table *>(instance)->squares;
    return sizeof(table) + squares.capacity() * sizeof(int64_t);
}

/* No exception may unwind into the host, so each callback is guarded. */
constexpr oph_resource_type table_type = [] {
    oph_resource_type type{};
    type.size = sizeof type;
    type.name = "@NAME@.Table";
    type.version = 1; /* raise it when `table` changes, so that a reload keeps the two apart */
    type.flags = OPH_RESOURCE_THREAD_SAFE; /* a table never changes */
    type.destroy = oph::guarded<destroy_table>;
    type.describe = oph::guarded<describe_table>;
    type.bytes = oph::guarded<table_bytes>;
    return type;
}();

/* ---- The ops ---- */

oph_code load_table(oph_call *call) {
    const int64_t size = oph_int_attribute(call, 0);
    if (size < 0 || size > largest_size)
        return oph_fail(call, OPH_INVALID_ARGUMENT, "\"size\" is %" PRId64 ", but must be 0 to %d",
                        size, largest_size);
    auto made = std::make_unique<table>();
    made->squares.reserve(size);
    for (int64_t i = 0; i < size; i++) made->squares.push_back(i * i);
    return oph_output_resource(call, 0, made.release()); /* the host's now, even if this fails */
}

constexpr oph_op load_table_op = oph::make_op<load_table>(
    R"(LoadTable<size: int = 10, container: string = "", shared_name: string = "">())"
    " -> (table: resource<@NAME@.Table>)",
    "Makes a table of the first `size` squares.");

oph_code look_up(oph_call *call) {
    /* The table is borrowed for this call. */
    const auto &squares = static_cast<const table *>(oph_input_resource(call, 0))->squares;
    const oph_tensor *x = oph_input(call, 1);
    int64_t *out = oph_i64(oph_output(call, 0));
    for (int64_t i = 0, n = oph_count(x); i < n; i++) {
        const int64_t index = oph_i64(x)[i];
        if (index < 0 || static_cast<size_t>(index) >= squares.size())
            return oph_fail(call, OPH_OUT_OF_RANGE, "%" PRId64 " is not in a table of %zu squares",
                            index, squares.size());
        out[i] = squares[index];
    }
    return OPH_OK;
}

constexpr oph_op look_up_op = [] {
    oph_op op = oph::make_op<look_up>(
        "LookUp(table: resource<@NAME@.Table>, x: int64[*S]) -> (y: int64[*S])",
        "Gives the table's entry for each element.");
    op.samples = R"([{"inputs": {"table": {"attributes": {"size": 50}}, "x": [0, 7, 49]}}])";
    return op;
}();

} // namespace

const oph_plugin *oph_plugin_entry(const oph_api *) {
    static constexpr const oph_op *ops[] = {&load_table_op, &look_up_op, nullptr};
    static constexpr const oph_resource_type *resource_types[] = {&table_type, nullptr};
    static constexpr oph_plugin plugin = [] {
        oph_plugin made{};
        made.size = sizeof made;
        made.domain = "@NAME@";
        made.ops = ops;
        made.resource_types = resource_types;
        return made;
    }();
    return &plugin;
}
