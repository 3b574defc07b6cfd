/* The @NAME@ plugin: a table that is loaded once, and ops that read and change it. */
#include <cinttypes>
#include <cstdio>
#include <cstring>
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

oph_code save_table(oph_call *call, const void *instance) {
    const auto &squares = static_cast<const table *>(instance)->squares;
    return oph_write_state(call, squares.data(), squares.size() * sizeof(int64_t));
}

/* Check all of the data before you change anything, since a failure must leave it as it was. */
oph_code restore_table(oph_call *call, void *instance, const void *data, uint64_t bytes, int64_t) {
    auto &squares = static_cast<table *>(instance)->squares;
    if (bytes != squares.size() * sizeof(int64_t))
        return oph_fail(call, OPH_BAD_FILE, "the state is not of %zu squares", squares.size());
    if (bytes) std::memcpy(squares.data(), data, bytes);
    return OPH_OK;
}

/* No exception may unwind into the host, so each callback is guarded. */
constexpr oph_resource_type table_type = [] {
    oph_resource_type type{};
    type.size = sizeof type;
    type.name = "@NAME@.Table";
    type.version = 1; /* raise it when `table` changes, so that a reload keeps the two apart */
    type.destroy = oph::guarded<destroy_table>;
    type.describe = oph::guarded<describe_table>;
    type.bytes = oph::guarded<table_bytes>;
    type.save = oph::guarded<save_table>;
    type.restore = oph::guarded<restore_table>;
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

/* `mut` gives this op the table to itself, and each fork of a session a private one of its own. */
oph_code store(oph_call *call) {
    auto &squares = static_cast<table *>(oph_input_resource(call, 0))->squares;
    const int64_t index = *oph_i64(oph_input(call, 1));
    if (index < 0 || static_cast<size_t>(index) >= squares.size())
        return oph_fail(call, OPH_OUT_OF_RANGE, "there is no entry %" PRId64, index);
    *oph_i64(oph_output(call, 0)) = squares[index];
    squares[index] = *oph_i64(oph_input(call, 2));
    return OPH_OK;
}

constexpr oph_op store_op = oph::make_op<store>(
    "Store(table: mut resource<@NAME@.Table>, index: int64[], value: int64[]) -> (old: int64[])",
    "Replaces one entry, and gives the old one.");

} // namespace

const oph_plugin *oph_plugin_entry(const oph_api *) {
    static constexpr const oph_op *ops[] = {&load_table_op, &look_up_op, &store_op, nullptr};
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
