// Ops that share memory between threads, or keep it, in ways that are all sound.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <condition_variable>
#include <cstdio>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <sstream>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include <iconv.h>
#include <pthread.h>

#include <ophost/plugin.hpp>

namespace {

template <typename Function> oph_code map_elements(oph_call *call, Function function) {
    const oph_tensor *x = oph_input(call, 0);
    for (int64_t i = 0; i < oph_count(x); i++)
        oph_f32(oph_output(call, 0))[i] = function(oph_f32(x)[i]);
    return OPH_OK;
}

oph_code lazy(oph_call *call) {
    static const std::vector<float> *table = new std::vector<float>(64, 2);
    static float plain[16];
    static bool is_filled;
    if (!is_filled) std::fill_n(plain, 16, 3);
    is_filled = true;
    return map_elements(call, [](float x) { return x * table->back() * plain[15]; });
}

oph_code cached(oph_call *call) {
    static std::shared_mutex lock;
    static std::map<int64_t, std::shared_ptr<std::vector<float>>> windows;
    const int64_t count = oph_count(oph_input(call, 0));
    std::shared_ptr<std::vector<float>> window;
    if (std::shared_lock reading(lock); windows.count(count)) window = windows.at(count);
    if (!window) {
        window = std::make_shared<std::vector<float>>(count + 1, 0.5F);
        std::unique_lock writing(lock);
        if (windows.size() == 8) windows.erase(windows.begin());
        windows[count] = window;
    }
    return map_elements(call, [&](float x) { return x * window->back(); });
}

oph_code per_thread(oph_call *call) {
    thread_local std::vector<float> grown;
    static thread_local float *raw;
    if (!raw) raw = new float[4];
    grown.resize(oph_count(oph_input(call, 0)) + 1);
    return map_elements(call, [](float x) { return raw[0] = grown.back() = x; });
}

oph_code counted(oph_call *call) {
    static std::atomic<int64_t> calls, last_size;
    static std::atomic<double> total;
    calls.fetch_add(1, std::memory_order_relaxed);
    last_size.store(oph_count(oph_input(call, 0)), std::memory_order_relaxed);
    for (double seen = total; !total.compare_exchange_weak(seen, seen + 1);) continue;
    std::fprintf(stdout, "call %ld\n", static_cast<long>(calls));
    return map_elements(call, [](float x) { return x; });
}

// Three locks that are not mutexes, around one buffer each.
oph_code spinning(oph_call *call) {
    static std::atomic_flag flag = ATOMIC_FLAG_INIT;
    static std::atomic<unsigned> next, serving;
    static pthread_spinlock_t spin;
    static const int is_ready = pthread_spin_init(&spin, 0);
    static volatile float staged[3][2];
    return map_elements(call, [](float x) {
        while (flag.test_and_set(std::memory_order_acquire)) continue;
        staged[0][0] = staged[0][1] = x;
        x = staged[0][0];
        flag.clear(std::memory_order_release);
        const unsigned ticket = next.fetch_add(1);
        while (serving.load(std::memory_order_acquire) != ticket) std::this_thread::yield();
        staged[1][0] = staged[1][1] = x;
        x = staged[1][0];
        serving.store(ticket + 1, std::memory_order_release);
        pthread_spin_lock(&spin);
        staged[2][0] = staged[2][1] = x;
        x = staged[2][0];
        pthread_spin_unlock(&spin);
        return x + static_cast<float>(is_ready);
    });
}

oph_code summed(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    std::vector<double> parts(call->thread_count);
    std::atomic<int64_t> seen{0};
    std::mutex lock;
    int64_t part_count = 0;
    oph::parallel_for(call, oph_count(x), 16, [&](int64_t begin, int64_t end, int64_t worker) {
        for (int64_t i = begin; i < end; i++) parts[worker] += std::fabs(oph_f32(x)[i]);
        seen += end - begin;
        std::lock_guard held(lock);
        part_count++;
    });
    double sum = 0;
    for (double part : parts) sum += part;
    return map_elements(call, [&](float) { return static_cast<float>(sum); });
}

oph_code quadratic(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    return map_elements(call, [x](float own) {
        return static_cast<float>(std::count_if(oph_f32(x), oph_f32(x) + oph_count(x),
                                                [own](float other) { return other < own; }));
    });
}

// iconv maps a file read-only, in the gap that the stub which loaded this plugin has left.
oph_code converting(oph_call *call) {
    iconv_t converter = iconv_open("UTF-16LE", "UTF-8");
    if (reinterpret_cast<intptr_t>(converter) == -1) throw std::bad_alloc();
    iconv_close(converter);
    return map_elements(call, [](float x) { return x; });
}

// A node with a thread of its own, which its state stops.
struct worker {
    std::mutex lock;
    std::condition_variable changed;
    std::deque<float> asked, answered;
    bool stops = false;
    std::thread thread{[this] {
        std::unique_lock held(lock);
        while (changed.wait(held, [this] { return stops || !asked.empty(); }), !stops) {
            answered.swap(asked);
            changed.notify_all();
        }
    }};
};

oph_code create_worker(oph_call *, void **out_state) {
    *out_state = new worker;
    return OPH_OK;
}

void destroy_worker(oph_call *, void *state) {
    auto *self = static_cast<worker *>(state);
    std::unique_lock(self->lock), self->stops = true;
    self->changed.notify_all();
    self->thread.join();
    delete self;
}

oph_code delegated(oph_call *call) {
    auto *self = static_cast<worker *>(call->state);
    std::unique_lock held(self->lock);
    self->answered.clear();
    self->asked.push_back(2);
    self->changed.notify_all();
    self->changed.wait(held, [self] { return !self->answered.empty(); });
    return map_elements(call, [self](float x) { return x * self->answered.back(); });
}

// Readers share it, count their hits, and build its index when they first need that.
struct glossary {
    std::vector<std::string> words;
    std::atomic<int64_t> hits{0};
    std::mutex lock;
    std::atomic<bool> is_indexed{false};
    std::unordered_map<std::string, int64_t> index;
};

oph_code make_glossary(oph_call *call) {
    return oph_output_resource(call, 0, new glossary);
}

oph_code add_words(oph_call *call) {
    auto *self = static_cast<glossary *>(oph_input_resource(call, 0));
    const oph_string text = *oph_strings(oph_input(call, 1));
    std::istringstream stream(std::string(text.data, text.length));
    self->is_indexed = false;
    for (std::string word; stream >> word;) self->words.push_back(word);
    return OPH_OK;
}

oph_code find_word(oph_call *call) {
    auto *self = static_cast<glossary *>(oph_input_resource(call, 0));
    if (!self->is_indexed.load(std::memory_order_acquire)) {
        std::lock_guard held(self->lock);
        for (size_t i = 0; !self->is_indexed && i < self->words.size(); i++)
            self->index.emplace(self->words[i], i);
        self->is_indexed.store(true, std::memory_order_release);
    }
    const oph_string word = *oph_strings(oph_input(call, 1));
    const auto found = self->index.find(std::string(word.data, word.length));
    self->hits += found != self->index.end();
    *oph_i64(oph_output(call, 0)) = found == self->index.end() ? -1 : found->second;
    return OPH_OK;
}

oph_code count_hits(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = static_cast<glossary *>(oph_input_resource(call, 0))->hits;
    return OPH_OK;
}

// Its tasks stop when the run is cancelled, and it asks again afterwards.
oph_code cancellable(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    oph::parallel_for(call, oph_count(x), 8, [&](int64_t begin, int64_t end, int64_t) {
        if (!oph_cancelled(call))
            std::copy(oph_f32(x) + begin, oph_f32(x) + end, oph_f32(oph_output(call, 0)) + begin);
    });
    return oph_cancelled(call);
}

void destroy_glossary(oph_call *, void *instance) {
    delete static_cast<glossary *>(instance);
}

void describe_glossary(oph_call *, const void *instance, char *text, uint64_t capacity) {
    const auto *self = static_cast<const glossary *>(instance);
    std::snprintf(text, capacity, "%ld hits at %p", static_cast<long>(self->hits), instance);
}

} // namespace

#define MAP(name) name "(x: float32[N]) -> (y: float32[N])", ""

const oph_plugin *oph_plugin_entry(const oph_api *) {
    static oph_op all[] = {
        oph::make_op<delegated>(MAP("Delegated")),
        oph::make_op<lazy>(MAP("Lazy")),
        oph::make_op<cached>(MAP("Cached")),
        oph::make_op<per_thread>(MAP("PerThread")),
        oph::make_op<counted>(MAP("Counted")),
        oph::make_op<spinning>(MAP("Spinning")),
        oph::make_op<summed>(MAP("Summed")),
        oph::make_op<converting>(MAP("Converting")),
        oph::make_op<quadratic>(MAP("Quadratic")),
        oph::make_op<cancellable>(MAP("Cancellable")),
        oph::make_op<count_hits>("Hits(glossary: resource<sharing.Glossary>) -> (hits: int64[])",
                                 ""),
        oph::make_op<make_glossary>("Glossary() -> (glossary: resource<sharing.Glossary>)", ""),
        oph::make_op<add_words>(
            "Add(glossary: mut resource<sharing.Glossary>, text: string[]) -> ()", ""),
        oph::make_op<find_word>(
            "Find(glossary: resource<sharing.Glossary>, text: string[]) -> (id: int64[])", ""),
    };
    all[0].create = oph::guarded<create_worker>;
    all[0].destroy = destroy_worker;
    static const oph_op *ops[std::size(all) + 1];
    for (size_t i = 0; i < std::size(all); i++) ops[i] = &all[i];
    static const oph_resource_type type = {sizeof type,      "sharing.Glossary", 1,       0,
                                           destroy_glossary, describe_glossary,  nullptr, nullptr};
    static const oph_resource_type *const types[] = {&type, nullptr};
    static oph_plugin plugin{};
    plugin.size = sizeof plugin;
    plugin.domain = "sharing";
    plugin.ops = ops;
    plugin.resource_types = types;
    return &plugin;
}
