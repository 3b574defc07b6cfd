/* A plugin around C++ code that throws: it parses numbers. */
#include <charconv>
#include <stdexcept>
#include <string>

#include <ophost/plugin.hpp>

namespace {

/* Stands for a library that knows nothing of ophost. */
double parse_number(const std::string &text) {
    double number = 0;
    const char *last = text.data() + text.size();
    auto [end, error] = std::from_chars(text.data(), last, number);
    if (error != std::errc() || end != last)
        throw std::invalid_argument('"' + text + "\" is not a float64");
    return number;
}

oph_code parse(oph_call *call) {
    const oph_tensor *texts = oph_input(call, 0);
    const oph_string *in = oph_strings(texts);
    double *out = oph_f64(oph_output(call, 0));
    oph::parallel_for(call, oph_count(texts), 1024, [=](int64_t begin, int64_t end, int64_t) {
        for (int64_t i = begin; i < end; i++)
            out[i] = parse_number(std::string(in[i].data, in[i].length));
    });
    return OPH_OK;
}

constexpr oph_op parse_op = [] {
    oph_op op = oph::make_op<parse>("ParseNumber(texts: string[*S]) -> (numbers: float64[*S])",
                                    "Reads each string as a decimal number.");
    op.samples = R"([{"inputs": {"texts": ["1.5", "-2e3"]}}])";
    return op;
}();

} // namespace

OPH_PLUGIN("parse", &parse_op)
