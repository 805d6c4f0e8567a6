// A language model's label is the next token, and no attention sees it.
#include <algorithm>

#include "analysis/laws/attention_sight.h"
#include "analysis/laws/laws.h"

namespace opscope::laws {
namespace {

void check_sight(const LossGraph& graph, const TokenShift& shift, Verdicts& verdicts) {
  for (const Sight& sight : sights_of(graph, shift)) {
    // A prompt without labels may see all of itself.
    if (sight.is_causal() || (shift.hides_labels && sight.hidden != 0)) continue;
    BrokenLaw evidence{.breach = Breach::kSeesLabels,
                       .usual = static_cast<double>(sight.future),
                       .seen = static_cast<double>(sight.hidden),
                       .related = locate(graph.trace(), *shift.loss)};
    verdicts.add(finding_if(sight.hidden == 0), locate(graph.trace(), *sight.op), std::move(evidence));
  }
}

void check_distance(const LossGraph& graph, const TokenShift& shift, Verdicts& verdicts) {
  const Trace& trace = graph.trace();
  BrokenLaw evidence{.seen = static_cast<double>(shift.distance)};
  if (shift.distance == 2 && !shift.shifts.empty()) {
    // The last shifts matter: the first may only have cut the sample out of a long text.
    const std::size_t count = shift.shifts.size();
    const Op& first = *shift.shifts[count < 2 ? 0 : count - 2];
    evidence.breach = Breach::kShiftedTwice;
    evidence.related = locate(trace, *shift.shifts.back());
    const bool is_twice = line_of(trace, first) != line_of(trace, *shift.shifts.back());
    verdicts.add(finding_if(is_twice), locate(trace, first), std::move(evidence));
  } else if (shift.distance == 0 && !shift.hides_tokens) {
    // An autoencoder has its own tokens as labels, and no use for a causal mask.
    const auto sights = sights_of(graph, shift);
    if (sights.empty() || !std::ranges::all_of(sights, &Sight::is_causal)) return;
    evidence.breach = Breach::kNotShifted;
    verdicts.add(Level::kSuspicion, locate(trace, *shift.loss), std::move(evidence));
  }
}

}  // namespace

void check_labels(std::span<const LossGraph> graphs, Verdicts& verdicts) {
  std::vector<std::pair<const LossGraph*, TokenShift>> all;
  for (const LossGraph& graph : graphs) {
    for (TokenShift& shift : token_shifts(graph)) all.emplace_back(&graph, std::move(shift));
  }
  // Beside the next token, a model may predict later ones too.
  const bool predicts_next = std::ranges::any_of(all, [](const auto& one) { return one.second.distance == 1; });
  for (const auto& [graph, shift] : all) {
    // The encoder of a denoising model is meant to see the text, with its gaps.
    if (shift.distance == 1 && !shift.hides_tokens) check_sight(*graph, shift, verdicts);
    if (!predicts_next) check_distance(*graph, shift, verdicts);
  }
}

}  // namespace opscope::laws
