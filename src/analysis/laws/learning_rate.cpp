// A learning rate does not stay at 0.
#include <algorithm>
#include <map>

#include "analysis/laws/laws.h"

namespace opscope::laws {
namespace {

// A warm-up may begin with a few.
constexpr std::size_t kFewestIdleUpdates = 5;

constexpr double kNegligibleRate = 1e-6;  // of the highest

double highest_rate(const Trace& trace, std::span<const Use> uses) {
  double highest = 0;
  for (const Use& use : uses) highest = std::max(highest, rate_of(trace, use).value_or(0));
  return highest;
}

// The updates at the end whose rate was 0, or as good as that. Some optimizers find a rate of their own.
std::span<const Use> idle_tail(const Trace& trace, std::span<const Use> uses) {
  const double last = rate_of(trace, uses.back()).value_or(1);
  const double limit = last < kNegligibleRate ? highest_rate(trace, uses) * kNegligibleRate : 0;
  auto first = uses.end();
  for (; first != uses.begin(); --first) {
    const Use& use = *std::prev(first);
    const double rate = rate_of(trace, use).value_or(1);
    if (rate > limit || (rate == 0 && !is_unchanged(trace, use.before, use.after))) break;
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
    evidence.usual = highest_rate(trace, uses);
    evidence.seen = rate_of(trace, uses.back()).value_or(0);
    evidence.parameters = {training.name_of(*parameter)};
    // A rate of 0 for one group or one of two optimizers freezes it.
    const bool stops_all = !some_move && tail.size() >= kFewestUnchanged && evidence.seen == 0;
    verdicts.add(finding_if(stops_all), training.locate(*tail.front().update->event), std::move(evidence));
  }
}

}  // namespace opscope::laws
