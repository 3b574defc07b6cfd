// Walks label sequences through an FST with OpenFst's own PhiMatcher.
//
//     oracle FILE BACKOFF_LABEL LENGTH < int32 labels > records
//
// Each sequence begins at the start state. For each label it writes the state, the output label,
// the arc's weight and the state's final weight. After a miss, those are -1, -1, inf and inf.
#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include <fst/matcher.h>

struct Record {
    int32_t state = fst::kNoStateId;
    int32_t output_label = fst::kNoLabel;
    float score = fst::TropicalWeight::Zero().Value();
    float final_score = fst::TropicalWeight::Zero().Value();
};

int main(int count, char **arguments) {
    if (count != 4) return 2;
    std::unique_ptr<fst::StdFst> machine(fst::StdFst::Read(arguments[1]));
    if (!machine || !machine->Properties(fst::kILabelSorted, true)) return 1;
    fst::PhiMatcher<fst::SortedMatcher<fst::StdFst>> matcher(machine.get(), fst::MATCH_INPUT,
                                                             std::stoi(arguments[2]));
    std::vector<int32_t> labels(std::stoi(arguments[3]));
    while (fread(labels.data(), sizeof(int32_t), labels.size(), stdin) == labels.size()) {
        int32_t state = machine->Start();
        for (int32_t label : labels) {
            Record record;
            if (state != fst::kNoStateId) matcher.SetState(state);
            if (state != fst::kNoStateId && matcher.Find(label)) {
                fst::StdArc arc = matcher.Value();
                record = {arc.nextstate, arc.olabel, arc.weight.Value(),
                          matcher.Final(arc.nextstate).Value()};
            }
            state = record.state;
            if (fwrite(&record, sizeof record, 1, stdout) != 1) return 1;
        }
    }
    return 0;
}
