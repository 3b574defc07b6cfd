// Writes a VectorFst shaped like a word n-gram model: a million states and 14 million arcs, with a
// fan-out that follows Zipf's law, from 200,000 arcs down to two.
#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include <fst/vector-fst.h>

namespace {

constexpr int kStates = 1000000;
constexpr int kVocabulary = 200000;

std::vector<int> ShuffledFanOuts(std::mt19937 &random) {
    std::vector<int> fan_outs(kStates);
    for (int rank = 0; rank < kStates; rank++) {
        fan_outs[rank] = std::min(kVocabulary, 1 + 1050000 / (rank + 1));
    }
    std::shuffle(fan_outs.begin(), fan_outs.end(), random);
    return fan_outs;
}

} // namespace

int main(int count, char **arguments) {
    if (count != 2) return 2;
    std::mt19937 random(1);
    std::vector<int> words(kVocabulary);
    std::iota(words.begin(), words.end(), 1);
    fst::StdVectorFst machine;
    for (int fan_out : ShuffledFanOuts(random)) {
        for (int i = 0; i < fan_out; i++) {
            std::swap(words[i], words[i + random() % (kVocabulary - i)]);
        }
        std::sort(words.begin(), words.begin() + fan_out);
        int state = machine.AddState();
        for (int i = 0; i < fan_out; i++) {
            float weight = static_cast<float>(random() % 1000) / 64;
            machine.AddArc(state,
                           {words[i], words[i], weight, static_cast<int>(random() % kStates)});
        }
    }
    machine.SetStart(0);
    machine.SetFinal(0, 0);
    return machine.Write(arguments[1]) ? 0 : 1;
}
