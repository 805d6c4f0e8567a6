// An update uses only the gradients that were made for it since the last one.
#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/laws/laws.h"

namespace opscope::laws {
namespace {

struct Staleness {
  std::set<const Update*> updates;
  std::vector<const Parameter*> parameters;
  const Pass* pass = nullptr;   // the first that added to the old gradient
  const Pass* other = nullptr;  // that made the old gradient, for another optimizer

  void add(const Parameter& parameter, const Use& use, const Pass* adding, const Pass* older) {
    updates.insert(use.update);
    if (parameters.empty() || parameters.back() != &parameter) parameters.push_back(&parameter);
    if (pass == nullptr || adding < pass) std::tie(pass, other) = std::pair(adding, older);
  }
};

// The pass whose gradient another optimizer has used already, as a generator's loss leaves one in the critic.
const Pass* pass_of_other_loss(const Training& training, const Use& use, const Pass& adding) {
  const Pass* const older = training.pass_at(use.chain.oldest);
  if (older == nullptr || older >= &adding || older->event->stack == adding.event->stack) return nullptr;
  const bool has_update = std::any_of(older->event, adding.event,
                                      [](const LoopEvent& event) { return event.kind == LoopEventKind::kUpdate; });
  return has_update ? older : nullptr;
}

double norm_of_gradients(const Trace& trace, std::span<const Parameter* const> parameters, bool in_last_update) {
  double squares = 0;
  for (const Parameter* parameter : parameters) {
    const Use& use = in_last_update ? parameter->uses.back() : parameter->uses.front();
    const auto digest = use.gradient == nullptr ? std::nullopt : trace.digest(*use.gradient);
    if (digest) squares += std::pow(static_cast<double>(digest->l2()), 2);
  }
  return std::sqrt(squares);
}

void report_staleness(const Training& training, OptimizerId optimizer, const Staleness& stale, Verdicts& verdicts) {
  BrokenLaw evidence{stale.other != nullptr ? Breach::kOtherLoss : Breach::kNeverCleared, stale.updates.size()};
  evidence.total = static_cast<std::uint64_t>(
      std::ranges::count(training.updates, optimizer, [](const Update& update) { return update.event->optimizer; }));
  if (stale.other != nullptr && (evidence.count < kFewestRepeats || evidence.count * 2 < evidence.total)) return;
  evidence.usual = norm_of_gradients(training.trace, stale.parameters, false);
  evidence.seen = norm_of_gradients(training.trace, stale.parameters, true);
  evidence.parameters.reserve(stale.parameters.size());
  for (const Parameter* parameter : stale.parameters) evidence.parameters.push_back(training.name_of(*parameter));
  evidence.related = training.locate(stale.other != nullptr ? *stale.other->event : *(*stale.updates.begin())->event);
  // A test of a few steps need not care.
  const Level level =
      finding_if(stale.other == nullptr && evidence.count >= kFewestRepeats && evidence.total >= kFewestUnchanged);
  verdicts.add(level, training.locate(*stale.pass->event), std::move(evidence));
}

}  // namespace

void check_stale_gradients(const Training& training, Verdicts& verdicts) {
  std::map<std::pair<bool, OptimizerId>, Staleness> found;
  for (const Parameter& parameter : training.parameters) {
    for (const Use& use : parameter.uses) {
      const Pass* const adding = use.chain.sum == nullptr ? nullptr : training.pass_at(use.chain.sum->id);
      if (adding == nullptr) continue;
      const Pass* const other = use.chain.is_carried ? nullptr : pass_of_other_loss(training, use, *adding);
      if (use.chain.is_carried || other != nullptr)
        found[{other != nullptr, use.state->optimizer}].add(parameter, use, adding, other);
    }
  }
  for (const auto& [key, stale] : found) report_staleness(training, key.second, stale, verdicts);
}

}  // namespace opscope::laws
