#include "analysis/compare/attention_scale.h"

#include <algorithm>
#include <cmath>

#include "analysis/compare/arguments.h"

namespace opscope {
namespace {

constexpr int kMostOps = 12;

std::optional<double> argument(const Trace& trace, const Op& op, std::string_view slot) {
  const auto found =
      std::ranges::find_if(op.scalars, [&](const Scalar& scalar) { return trace.slot_name(op, scalar.slot) == slot; });
  return found == op.scalars.end() ? std::nullopt : std::optional(found->number());
}

// Null where the way ends: at an op that has a counterpart, or at a tensor from outside.
const Work* unpaired_writer(const RunIndex& run, const Value& value) {
  const Value* const source = value.sources.size() == 1 ? run.trace().find_value(value.sources.front()) : &value;
  const Work* const work = source == nullptr ? nullptr : run.producer(*source);
  return work != nullptr && work->partner == kNoWork ? work : nullptr;
}

using Scale = std::optional<AttentionScale>;

Scale times(Scale scale, double factor, const Work* work) {
  if (scale && factor != 1) *scale = {scale->factor * factor, work};
  return scale;
}

// The factor on the queries or keys since the runs last agreed.
Scale operand_scale(const RunIndex& run, const Value& value, int depth) {
  const Work* const work = unpaired_writer(run, value);
  if (work == nullptr) return AttentionScale{};
  std::vector<const Value*> inputs;
  const double factor = factor_of(run, *work, inputs);
  if (factor == 0 || inputs.empty() || depth == kMostOps) return std::nullopt;
  return times(operand_scale(run, *inputs.front(), depth + 1), factor, work);
}

Scale product_scale(const RunIndex& run, const Value& query, const Value& key) {
  const Scale other = operand_scale(run, key, 0);
  return other ? times(operand_scale(run, query, 0), other->factor, other->work) : std::nullopt;
}

Scale score_scale(const RunIndex& run, const Value& scores, int depth) {
  const Work* const work = depth < kMostOps ? unpaired_writer(run, scores) : nullptr;
  if (work == nullptr) return std::nullopt;
  std::vector<const Value*> inputs;
  const double factor = factor_of(run, *work, inputs);
  const OpMeaning& meaning = run.meaning(*work->op);
  if (meaning.role == OpRole::kMatrixProduct && inputs.size() >= 2) {
    return times(product_scale(run, *inputs[inputs.size() - 2], *inputs.back()),
                 argument(run.trace(), *work->op, "alpha").value_or(1), work);
  }
  if (factor == 0 && !meaning.has(kMasksScores)) return std::nullopt;
  for (const Value* input : inputs) {
    if (const Scale scale = score_scale(run, *input, depth + 1)) return times(scale, factor == 0 ? 1 : factor, work);
  }
  return std::nullopt;
}

Scale fused_scale(const RunIndex& run, const Work& work, std::span<const Value* const> inputs) {
  const auto shape = run.trace().layout(*inputs.front()).shape;
  if (inputs.size() < 2 || shape.empty()) return std::nullopt;
  const double usual = 1 / std::sqrt(static_cast<double>(shape.back()));
  return times(product_scale(run, *inputs[0], *inputs[1]), argument(run.trace(), *work.op, "scale").value_or(usual),
               &work);
}

}  // namespace

std::optional<AttentionScale> attention_scale(const RunIndex& run, const Detour& detour) {
  const auto is_softmax = [&](const Work* work) { return run.meaning(*work->op).has(kHasSoftmax); };
  if (std::ranges::count_if(detour.work, is_softmax) != 1) return std::nullopt;
  const Work& work = **std::ranges::find_if(detour.work, is_softmax);
  std::vector<const Value*> inputs;
  run.inputs(work, inputs);
  if (inputs.empty() || work.op->phase != Phase::kForward) return std::nullopt;
  const bool is_fused = run.meaning(*work.op).role == OpRole::kFusedAttention;
  Scale scale = is_fused ? fused_scale(run, work, inputs) : score_scale(run, *inputs.front(), 0);
  if (scale && scale->work == nullptr) scale->work = &work;
  return scale;
}

}  // namespace opscope
