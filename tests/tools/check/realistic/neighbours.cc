/* An exact nearest-neighbour index of labelled vectors, in C++. */
#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <vector>

#include <ophost/plugin.hpp>

namespace {

enum {
    none,
    unguarded_add,
    borrowed_label,
    k_above_size,
    shared_candidates,
    no_destructor,
    erase_in_loop,
    locked_after_throw,
    label_of_a_copy,
    filter_keeps_index,
    filter_borrows_index
};
#ifndef BUG
#define BUG none
#endif

struct item {
    std::conditional_t<BUG == borrowed_label, std::string_view, std::string> label;
    std::vector<float> vector;
};

struct flat_index {
    int64_t width = 0;
    std::vector<item> items;
    std::shared_mutex mutex; /* its own, since a filter reaches it past the host's locks */
};

/* The items of an index whose labels start with a prefix. */
struct filter {
    oph_resource *index;
    std::string prefix;
};

std::string_view view(const oph_string &text) {
    return {text.data, static_cast<size_t>(text.length)};
}

void require_width(const flat_index &index, const oph_tensor *vectors) {
    if (vectors->shape[1] != index.width)
        throw std::invalid_argument("vectors must have " + std::to_string(index.width) +
                                    " columns");
}

oph_code create_index(oph_call *call) {
    auto index = std::make_unique<flat_index>();
    index->width = oph_int_attribute(call, 0);
    if (index->width < 1) throw std::invalid_argument("\"width\" must be positive");
    return oph_output_resource(call, 0, index.release());
}

void destroy_index(oph_call *, void *instance) {
    if (BUG == no_destructor)
        operator delete(instance);
    else
        delete static_cast<flat_index *>(instance);
}

oph_code add(oph_call *call) {
    auto &index = *static_cast<flat_index *>(oph_input_resource(call, 0));
    const oph_tensor *labels = oph_input(call, 1), *vectors = oph_input(call, 2);
    require_width(index, vectors);
    std::unique_lock lock(index.mutex);
    if (BUG == locked_after_throw) lock.release();
    const float *first = oph_f32(vectors), *last = first + oph_count(vectors);
    if (!std::all_of(first, last, [](float x) { return std::isfinite(x); }))
        throw std::invalid_argument("vectors must be finite");
    for (int64_t i = 0; i < labels->shape[0]; i++, first += index.width)
        index.items.push_back({decltype(item::label)(view(oph_strings(labels)[i])),
                               std::vector<float>(first, first + index.width)});
    *oph_i64(oph_output(call, 0)) = static_cast<int64_t>(index.items.size());
    if (BUG == locked_after_throw) index.mutex.unlock();
    return OPH_OK;
}

oph_code remove_label(oph_call *call) {
    auto &index = *static_cast<flat_index *>(oph_input_resource(call, 0));
    const std::string_view label = view(*oph_strings(oph_input(call, 1)));
    std::unique_lock lock(index.mutex);
    for (auto at = index.items.begin(); at != index.items.end();) {
        const bool matches = at->label == label;
        if (matches) at = index.items.erase(at);
        if (!matches || BUG == erase_in_loop) ++at;
    }
    *oph_i64(oph_output(call, 0)) = static_cast<int64_t>(index.items.size());
    return OPH_OK;
}

constexpr float far_away = std::numeric_limits<float>::infinity();
using candidates = std::vector<std::pair<float, size_t>>; /* distance and position */

void rank(const flat_index &index, std::string_view prefix, const float *query, size_t k,
          candidates &found) {
    found.clear();
    for (size_t i = 0; i < index.items.size(); i++) {
        const item &other = index.items[i];
        if (other.label.compare(0, prefix.size(), prefix)) continue;
        float sum = 0;
        for (int64_t j = 0; j < index.width; j++)
            sum += (query[j] - other.vector[j]) * (query[j] - other.vector[j]);
        found.emplace_back(std::isnan(sum) ? far_away : sum, i);
    }
    if (found.empty()) return;
    if (BUG != k_above_size) k = std::min(k, found.size());
    std::partial_sort(found.begin(), found.begin() + static_cast<ptrdiff_t>(k), found.end());
    found.resize(k);
}

oph_code search_in(oph_call *call, flat_index &index, std::string_view prefix) {
    const oph_tensor *queries = oph_input(call, 1);
    const int64_t k = oph_int_attribute(call, 0), count = queries->shape[0];
    require_width(index, queries);
    oph_string *labels = oph_strings(oph_output(call, 0));
    float *distances = oph_f32(oph_output(call, 1));
    std::fill_n(labels, count * k, oph_string{"", 0});
    std::fill_n(distances, count * k, far_away);

    std::shared_lock lock(index.mutex);
    std::vector<candidates> by_worker(call->thread_count);
    oph::parallel_for(call, count, 16, [&](int64_t begin, int64_t end, int64_t worker) {
        candidates &found = by_worker[BUG == shared_candidates ? 0 : worker];
        for (int64_t row = begin; row < end; row++) {
            rank(index, prefix, oph_f32(queries) + row * index.width, k, found);
            for (size_t i = 0; i < found.size(); i++) {
                const auto &label = index.items[found[i].second].label;
                labels[row * k + i] = {label.data(), static_cast<int64_t>(label.size())};
                distances[row * k + i] = found[i].first;
            }
        }
    });

    /* The host reads the labels after the lock has gone, when a writer may have moved them. */
    std::vector<std::string> copies;
    if (BUG == label_of_a_copy) copies.reserve(count * k);
    for (oph_string *label = labels; label < labels + count * k; label++) {
        if (!label->length) {
            label->data = "";
        } else if (BUG == label_of_a_copy) {
            label->data = copies.emplace_back(view(*label)).data();
        } else {
            auto *copy = static_cast<char *>(oph_scratch(call, label->length));
            if (!copy) return OPH_OUT_OF_MEMORY;
            std::copy_n(label->data, label->length, copy);
            label->data = copy;
        }
    }
    return OPH_OK;
}

oph_code search(oph_call *call) {
    return search_in(call, *static_cast<flat_index *>(oph_input_resource(call, 0)), "");
}

oph_code create_filter(oph_call *call) {
    auto *made = new filter{oph_input_handle(call, 0), oph_string_attribute(call, 0)};
    if (BUG != filter_borrows_index) oph_retain(call, made->index);
    return oph_output_resource(call, 0, made);
}

void destroy_filter(oph_call *call, void *instance) {
    const std::unique_ptr<filter> gone(static_cast<filter *>(instance));
    if (BUG != filter_keeps_index && BUG != filter_borrows_index) oph_release(call, gone->index);
}

oph_code search_filter(oph_call *call) {
    const auto &subset = *static_cast<const filter *>(oph_input_resource(call, 0));
    auto *index = static_cast<flat_index *>(oph_resource_instance(call, subset.index));
    return search_in(call, *index, subset.prefix);
}

constexpr oph_resource_type make_type(const char *name, void (*destroy)(oph_call *, void *)) {
    oph_resource_type type{};
    type.size = sizeof type;
    type.name = name;
    type.flags = OPH_RESOURCE_THREAD_SAFE;
    type.destroy = destroy;
    return type;
}

constexpr oph_op with_samples(oph_op op, const char *samples) {
    op.samples = samples;
    return op;
}

constexpr oph_resource_type index_type = make_type("neighbours.Index", oph::guarded<destroy_index>);
constexpr oph_resource_type filter_type =
    make_type("neighbours.Filter", oph::guarded<destroy_filter>);

constexpr oph_op index_op = oph::make_op<create_index>(
    R"(Index<width: int = 2, container: string = "", shared_name: string = "">())"
    " -> (index: resource<neighbours.Index>)",
    "Makes an empty index for vectors of `width` numbers.");

constexpr oph_op add_op = [] {
    oph_op op = oph::make_op<add>(
        "Add(index: mut resource<neighbours.Index>, labels: string[N], vectors: float32[N, ?])"
        " -> (count: int64[])",
        "Adds labelled vectors, and gives how many the index now has.");
    if (BUG == unguarded_add) op.compute = add;
    op.samples = R"([{"inputs": {"labels": ["cat", "dog"], "vectors": [[0, 1], [1, 0.5]]}}])";
    return op;
}();

constexpr oph_op remove_op = with_samples(
    oph::make_op<remove_label>(
        "Remove(index: mut resource<neighbours.Index>, label: string[]) -> (count: int64[])",
        "Removes each vector with that label, and gives how many are left."),
    R"([{"inputs": {"label": "cat"}}])");

constexpr const char *query_samples = R"([{"inputs": {"queries": [[0.2, 0.9]]}}])";

constexpr oph_op search_op = with_samples(
    oph::make_op<search>(
        "Search<k: int = 3>(index: resource<neighbours.Index>, queries: float32[Q, ?])"
        " -> (labels: string[Q, k], distances: float32[Q, k])",
        "Gives the `k` nearest labels and their squared distances, padded with \"\" and infinity."),
    query_samples);

constexpr oph_op filter_op =
    oph::make_op<create_filter>(R"(Filter<prefix: string = "">(index: resource<neighbours.Index>))"
                                " -> (filter: resource<neighbours.Filter>)",
                                "Makes a view of the items whose labels start with `prefix`.");

constexpr oph_op search_filter_op = [] {
    oph_op op = oph::make_op<search_filter>(
        "SearchFilter<k: int = 3>(filter: resource<neighbours.Filter>, queries: float32[Q, ?])"
        " -> (labels: string[Q, k], distances: float32[Q, k])",
        "As Search, among the items that a filter shows.");
    op.flags = OPH_OP_EFFECT; /* it reads an index that is none of its arguments */
    op.samples = query_samples;
    return op;
}();

} // namespace

const oph_plugin *oph_plugin_entry(const oph_api *) {
    static const oph_op *const ops[] = {&index_op,  &add_op,           &remove_op, &search_op,
                                        &filter_op, &search_filter_op, nullptr};
    static const oph_resource_type *const resource_types[] = {&index_type, &filter_type, nullptr};
    static const oph_plugin plugin = [] {
        oph_plugin made{};
        made.size = sizeof made;
        made.domain = "neighbours";
        made.ops = ops;
        made.resource_types = resource_types;
        return made;
    }();
    return &plugin;
}
