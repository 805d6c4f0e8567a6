#include "analysis/compare/measure/cancellation.h"

#include <algorithm>

namespace opscope {

double share_of_terms(const RunIndex& run, const Value* value) {
  constexpr int kMostOps = 6;
  const Trace& trace = run.trace();
  const auto digest_of = [&](const Value* of) { return trace.digest(*of).value_or(Digest{}); };
  const std::uint64_t count = trace.element_count(*value);
  double share = 1;
  std::vector<const Value*> inputs;
  for (int ops = 0; ops < kMostOps && trace.element_count(*value) == count; ++ops) {
    const OpInstance* const instance = run.producer(*value);
    if (instance == nullptr) break;
    run.inputs(*instance, inputs);
    const OpMeaning& meaning = run.meaning(*instance->op);
    if (inputs.empty() || (inputs.size() > 1 && !meaning.is_sum())) break;
    const Value* const largest = std::ranges::max(inputs, {}, [&](const Value* input) { return digest_of(input).rms; });
    const Digest terms = digest_of(largest);
    if (terms.rms > 0 && (meaning.is_sum() || (meaning.role == OpRole::kTotal && terms.min < 0 && terms.max > 0)))
      share *= std::min(1.0, digest_of(value).rms / terms.rms);
    value = largest;
  }
  return share;
}

}  // namespace opscope
