// A loss that takes logits is not given probabilities.
#include <algorithm>

#include "analysis/laws/laws.h"

namespace opscope::laws {
namespace {

struct Squashing {
  const Op* op = nullptr;
  bool is_scaled = false;  // on its way here, as by a temperature or in an average
};

Squashing squashing_behind(const LossGraph& graph, const Op& op, OpRole role) {
  const Trace& trace = graph.trace();
  const Value* const given = first_input(trace, op);
  const auto digest = given == nullptr ? std::nullopt : trace.digest(*given);
  const bool is_probability = digest && digest->min >= 0 && digest->max <= 1;
  bool is_scaled = false;
  for (const Value* value = given; value != nullptr && value->requires_grad;) {
    const Op* const maker = graph.maker_of(*graph.through_copies(value));
    if (maker == nullptr) break;
    const OpRole own = trace.meaning(*maker).role;
    if (own == role) return {maker, is_scaled};
    const bool scales = (own == OpRole::kMultiply || own == OpRole::kDivide) && !maker->scalars.empty();
    const bool averages = own == OpRole::kAdd || own == OpRole::kTotal || own == OpRole::kJoin;
    if (!scales && !(averages && is_probability)) break;
    is_scaled = true;
    value = first_input(trace, *maker);
  }
  return {};
}

// The length of the axis that it normalises. A softmax over another axis is another distribution.
std::int64_t classes_of(const Trace& trace, const Op& op) {
  const Value* const input = first_input(trace, op);
  const auto axis = number_in(trace, op, "dim");
  if (input == nullptr || !axis) return 0;
  const auto shape = trace.layout(*input).shape;
  const auto index = *axis + (*axis < 0 ? std::ssize(shape) : 0);
  return index >= 0 && index < std::ssize(shape) ? shape[static_cast<std::size_t>(index)] : 0;
}

}  // namespace

void check_double_softmax(const LossGraph& graph, Verdicts& verdicts) {
  const Trace& trace = graph.trace();
  for (const Op* op : graph.ops()) {
    const OpRole role = trace.meaning(*op).role;
    const bool normalises = role == OpRole::kSoftmax || role == OpRole::kLogSoftmax;
    if (!normalises && role != OpRole::kLogitLoss && role != OpRole::kNllLoss) continue;
    const auto [first, is_scaled] =
        squashing_behind(graph, *op, role == OpRole::kLogitLoss ? OpRole::kSigmoid : OpRole::kSoftmax);
    if (first == nullptr || (normalises && classes_of(trace, *first) != classes_of(trace, *op))) continue;
    BrokenLaw evidence{normalises                   ? Breach::kSoftmaxTwice
                       : role == OpRole::kLogitLoss ? Breach::kSigmoidTwice
                                                    : Breach::kProbabilitiesAsLogs};
    evidence.count = static_cast<std::uint64_t>(classes_of(trace, *first));
    evidence.tensors = {summarize(trace, *first_input(trace, *op))};
    evidence.related = locate(trace, *op);
    const bool is_in_loss = role == OpRole::kLogSoftmax || role == OpRole::kLogitLoss;
    verdicts.add(finding_if(is_in_loss && !is_scaled), locate(trace, *first), std::move(evidence));
  }
}

}  // namespace opscope::laws
