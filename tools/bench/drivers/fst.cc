// Transitions and loading, through the host's public API and through OpenFst.
//
//     fst transitions FILE      serves the cases "ours" and "peer"
//     fst load-ours FILE        loads once, and prints the seconds, the peak memory and the counts
//     fst load-peer FILE
#include <fstream>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include <fst/const-fst.h>
#include <fst/matcher.h>
#include <fst/vector-fst.h>

#include "driver.h"

namespace {

constexpr int64_t kBatch = 1024;
constexpr int64_t kBatches = 4096; // so many that no query is still cached when it comes round

oph_host *CreateHost() {
    oph_host_options options{};
    options.size = sizeof options;
    options.threads = 1;
    oph_host *host = nullptr;
    bench_check(oph_host_create(&options, &host));
    bench_check(oph_host_load_plugin(host, "fst", nullptr));
    return host;
}

oph_session *CreateSession(oph_host *host, const std::string &path) {
    std::string model = R"(<ir_version: 10, opset_import: ["fst": 1]>
        step (int32[N] states, int32[N] inputs) => (int32[N] next, float[N] scores, int32[N] labels) {
            handle = fst.OpenFstLoad<filename = ")" +
                        path + R"(">()
            next, scores, labels = fst.OpenFstTransition(handle, states, inputs)
        })";
    oph_graph *graph = nullptr;
    oph_session *session = nullptr;
    bench_check(
        oph_graph_parse(host, model.data(), model.size(), OPH_FORMAT_ONNX_TEXT, nullptr, &graph));
    bench_check(oph_session_create(graph, nullptr, &session));
    oph_graph_release(graph);
    return session;
}

oph_tensor BatchView(void *data, oph_dtype dtype) {
    return {data, OPH_DEVICE_CPU, 0, 1, dtype, &kBatch, nullptr, 0};
}

// Arcs drawn at random. One in ten gets the label of another arc, and then usually misses.
struct Queries {
    std::vector<int32_t> states, labels;

    explicit Queries(const fst::StdConstFst &machine) {
        std::vector<std::pair<int32_t, int32_t>> arcs;
        for (int state = 0; state < machine.NumStates(); state++) {
            for (fst::ArcIterator<fst::StdConstFst> arc(machine, state); !arc.Done(); arc.Next()) {
                arcs.emplace_back(state, arc.Value().ilabel);
            }
        }
        std::mt19937 random(1);
        for (int64_t i = 0; i < kBatch * kBatches; i++) {
            auto [state, label] = arcs[random() % arcs.size()];
            states.push_back(state);
            labels.push_back(random() % 10 ? label : arcs[random() % arcs.size()].second);
        }
    }
};

class Side {
  public:
    explicit Side(Queries &queries) : queries_(queries) {
    }
    virtual ~Side() = default;

    bench_case Case(const char *name) {
        return {name, Run, Print, this};
    }

  protected:
    virtual void Step(int32_t *states, int32_t *labels) = 0;

    int32_t next_states_[kBatch]{}, output_labels_[kBatch]{};
    float scores_[kBatch]{};

  private:
    static void Run(void *context, int64_t repeats) {
        auto &side = *static_cast<Side *>(context);
        for (int64_t i = 0; i < repeats; i++) {
            int64_t first = side.batch_++ % kBatches * kBatch;
            side.Step(&side.queries_.states[first], &side.queries_.labels[first]);
        }
    }

    // A checksum of the answers to all queries.
    static void Print(void *context) {
        auto &side = *static_cast<Side *>(context);
        uint64_t sum = 0;
        for (side.batch_ = 0; side.batch_ < kBatches;) {
            Run(context, 1);
            for (int i = 0; i < kBatch; i++) {
                uint32_t score;
                memcpy(&score, &side.scores_[i], sizeof score);
                sum =
                    ((sum * 31 + side.next_states_[i]) * 31 + side.output_labels_[i]) * 31 + score;
            }
        }
        printf("\"%llx\"", static_cast<unsigned long long>(sum));
    }

    Queries &queries_;
    int64_t batch_ = 0;
};

class Ours final : public Side {
  public:
    Ours(Queries &queries, oph_session *session) : Side(queries) {
        bench_check(oph_runner_create(session, nullptr, &runner_));
        const oph_tensor outputs[] = {BatchView(next_states_, OPH_INT32),
                                      BatchView(scores_, OPH_FLOAT32),
                                      BatchView(output_labels_, OPH_INT32)};
        for (int i = 0; i < 3; i++) bench_check(oph_runner_bind_output(runner_, i, &outputs[i]));
    }
    ~Ours() override {
        oph_runner_release(runner_);
    }

  private:
    void Step(int32_t *states, int32_t *labels) override {
        const oph_tensor inputs[] = {BatchView(states, OPH_INT32), BatchView(labels, OPH_INT32)};
        for (int i = 0; i < 2; i++) bench_check(oph_runner_bind_input(runner_, i, &inputs[i]));
        bench_check(oph_runner_run(runner_));
    }

    oph_runner *runner_ = nullptr;
};

class Peer final : public Side {
  public:
    Peer(Queries &queries, const fst::StdConstFst &machine)
        : Side(queries), matcher_(&machine, fst::MATCH_INPUT) {
    }

  private:
    void Step(int32_t *states, int32_t *labels) override {
        static const fst::StdArc miss(-1, -1, fst::TropicalWeight::Zero(), -1);
        for (int i = 0; i < kBatch; i++) {
            matcher_.SetState(states[i]);
            const fst::StdArc &arc = matcher_.Find(labels[i]) ? matcher_.Value() : miss;
            next_states_[i] = arc.nextstate;
            scores_[i] = arc.weight.Value();
            output_labels_[i] = arc.olabel;
        }
    }

    fst::SortedMatcher<fst::StdConstFst> matcher_;
};

std::unique_ptr<fst::StdVectorFst> ReadVector(const std::string &path) {
    std::unique_ptr<fst::StdVectorFst> machine(fst::StdVectorFst::Read(path));
    if (!machine) bench_fail("OpenFst cannot read the file");
    return machine;
}

int ServeTransitions(oph_host *host, const std::string &path) {
    oph_session *session = CreateSession(host, path);
    fst::StdConstFst machine(*ReadVector(path));
    Queries queries(machine);
    Ours ours(queries, session);
    Peer peer(queries, machine);
    oph_session_release(session);
    const bench_case cases[] = {ours.Case("ours"), peer.Case("peer")};
    return bench_serve(cases, 2);
}

int64_t PeakResidentBytes() {
    std::ifstream status("/proc/self/status");
    std::string word;
    int64_t kibibytes = 0;
    while (status >> word && word != "VmHWM:") continue;
    status >> kibibytes;
    return kibibytes * 1024;
}

template <class Load> auto Measured(Load load) {
    int64_t bytes = PeakResidentBytes();
    double start = bench_seconds();
    auto loaded = load();
    double seconds = bench_seconds() - start;
    printf(R"({"s": %.9f, "B": %lld, )", seconds,
           static_cast<long long>(PeakResidentBytes() - bytes));
    return loaded;
}

void LoadOurs(oph_host *host, const std::string &path) {
    oph_session *session = Measured([&] { return CreateSession(host, path); });
    oph_ledger *ledger = nullptr;
    bench_check(oph_ledger_create(host, &ledger));
    printf(R"("description": "%s"})", oph_ledger_describe(ledger)->resources[0]->description);
    oph_ledger_release(ledger);
    oph_session_release(session);
}

void LoadPeer(const std::string &path) {
    auto machine = Measured([&] { return ReadVector(path); });
    printf(R"("description": "%d states, %zu arcs, %sdeterministic"})", machine->NumStates(),
           fst::CountArcs(*machine), machine->Properties(fst::kIDeterministic, true) ? "" : "not ");
}

} // namespace

int main(int count, char **arguments) {
    if (count != 3) bench_fail("usage: fst transitions|load-ours|load-peer FILE");
    std::string mode = arguments[1];
    std::unique_ptr<oph_host, void (*)(oph_host *)> host(CreateHost(), oph_host_release);
    if (mode == "transitions") return ServeTransitions(host.get(), arguments[2]);
    if (mode == "load-ours") {
        LoadOurs(host.get(), arguments[2]);
    } else {
        LoadPeer(arguments[2]);
    }
    return 0;
}
