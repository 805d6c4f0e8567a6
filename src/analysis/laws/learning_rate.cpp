// A learning rate does not stay at 0.
#include <algorithm>
#include <map>

#include "analysis/laws/laws.h"

namespace opscope::laws {
namespace {

// A warm-up may begin with a few.
constexpr std::size_t kFewestIdleUpdates = 5;

// The updates at the end that had a gradient and a rate of 0, and changed nothing.
std::span<const Use> idle_tail(const Trace& trace, std::span<const Use> uses) {
  auto first = uses.end();
  for (; first != uses.begin(); --first) {
    const Use& use = *std::prev(first);
    if (trace.setting(trace.settings_of(*use.state), "lr") != 0.0 || !is_unchanged(trace, use.before, use.after)) break;
  }
  return {first, uses.end()};
}

}  // namespace

void check_learning_rate(const Training& training, Verdicts& verdicts) {
  const Trace& trace = training.trace;
  bool some_move = false;
  std::vector<std::pair<const Parameter*, std::span<const Use>>> idle;
  for (const Parameter& parameter : training.parameters) {
    if (parameter.uses.empty() || parameter.uses.back().gradient == nullptr) continue;
    const auto tail = idle_tail(trace, parameter.uses);
    some_move |= tail.size() < kFewestIdleUpdates;
    if (tail.size() >= kFewestIdleUpdates && tail.size() * 5 >= parameter.uses.size())
      idle.emplace_back(&parameter, tail);
  }
  for (const auto& [parameter, tail] : idle) {
    const std::vector<Use>& uses = parameter->uses;
    BrokenLaw evidence{tail.size() == uses.size() ? Breach::kZeroRate : Breach::kRateFellToZero, tail.size(),
                       uses.size()};
    for (const Use& use : uses)
      evidence.usual = std::max(evidence.usual, trace.setting(trace.settings_of(*use.state), "lr").value_or(0));
    evidence.parameters = {training.name_of(*parameter)};
    // A rate of 0 for one group or one of two optimizers freezes it.
    const bool stops_all = !some_move && tail.size() >= kFewestUnchanged;
    verdicts.add(finding_if(stops_all), training.locate(*tail.front().update->event), std::move(evidence));
  }
}

}  // namespace opscope::laws
