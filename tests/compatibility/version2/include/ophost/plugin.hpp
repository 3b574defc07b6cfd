/* The plugin ABI for C++17. No exception may unwind into the host, so give it each callback as
 * oph::guarded<callback>:
 *
 *     op.compute = oph::guarded<compute>;
 *
 * An exception then becomes the callback's error, with what() as the message. A callback that
 * cannot fail, such as `destroy`, logs it; `release_user_data` has no way to, and drops it. */
#ifndef OPHOST_PLUGIN_HPP
#define OPHOST_PLUGIN_HPP

#include <atomic>
#include <exception>
#include <new>
#include <stdexcept>
#include <type_traits>

#include "plugin.h"

namespace oph {
namespace detail { /* this header's own, and may change */

struct failure {
    oph_code code;
    const char *message; /* lasts until the handler that called current_failure ends */
};

inline failure current_failure() noexcept {
    try {
        throw;
    } catch (const std::bad_alloc &) {
        return {OPH_OUT_OF_MEMORY, "out of memory"};
    } catch (const std::invalid_argument &error) {
        return {OPH_INVALID_ARGUMENT, error.what()};
    } catch (const std::out_of_range &error) {
        return {OPH_OUT_OF_RANGE, error.what()};
    } catch (const std::exception &error) {
        return {OPH_FAILED, error.what()};
    } catch (...) {
        return {OPH_FAILED, "threw something that is not a std::exception"};
    }
}

template <auto callback, typename Result, typename... Rest>
Result guard(oph_call *call, Rest... rest) noexcept {
    try {
        return callback(call, rest...);
    } catch (...) {
        failure caught = current_failure();
        if constexpr (std::is_same_v<Result, oph_code>) {
            return oph_fail(call, caught.code, "%s", caught.message);
        } else {
            oph_log(call, OPH_LOG_ERROR, "%s", caught.message);
            return Result();
        }
    }
}

template <auto callback> void guard_release(void *user_data) noexcept {
    try {
        callback(user_data);
    } catch (...) {
        return;
    }
}

template <auto callback, typename Result, typename... Rest>
constexpr auto choose_guard(Result (*)(oph_call *, Rest...)) {
    return &guard<callback, Result, Rest...>;
}

template <auto callback> constexpr auto choose_guard(void (*)(void *)) {
    return &guard_release<callback>;
}

} // namespace detail

/* Any callback of an op, a kernel, a resource type or a device, as a function that never throws. */
template <auto callback> constexpr auto guarded = detail::choose_guard<callback>(callback);

/* An op with a guarded `compute`, and every other field at its default. */
template <auto compute> constexpr oph_op make_op(const char *signature, const char *doc) {
    oph_op op{};
    op.size = sizeof op;
    op.signature = signature;
    op.doc = doc;
    op.compute = guarded<compute>;
    return op;
}

/* oph_parallel_for over body(begin, end, worker). After an exception no further part starts, and
 * the first one is thrown again on the calling thread. */
template <typename Body>
void parallel_for(oph_call *call, int64_t count, int64_t grain, Body body) {
    struct loop {
        Body &body;
        std::atomic<bool> failed;
        std::exception_ptr first;
    } shared{body, false, nullptr};
    oph_task task = [](void *context, int64_t begin, int64_t end, int64_t worker) noexcept {
        loop &state = *static_cast<loop *>(context);
        try {
            if (!state.failed) state.body(begin, end, worker);
        } catch (...) {
            if (!state.failed.exchange(true)) state.first = std::current_exception();
        }
    };
    oph_parallel_for(call, count, grain, task, &shared);
    if (shared.first) std::rethrow_exception(shared.first);
}

} // namespace oph

#endif
