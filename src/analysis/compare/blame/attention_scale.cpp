#include "analysis/compare/blame/attention_scale.h"

#include <algorithm>
#include <cmath>

#include "analysis/compare/measure/arguments.h"

namespace opscope {
namespace {

constexpr int kMostSteps = 12;

std::optional<double> argument(const Trace& trace, const Op& op, std::string_view slot) {
  const auto found =
      std::ranges::find_if(op.scalars, [&](const Scalar& scalar) { return trace.slot_name(op, scalar.slot) == slot; });
  return found == op.scalars.end() ? std::nullopt : std::optional(found->number());
}

// Null where the way ends: at an op that has a counterpart, or at a tensor from outside.
const OpInstance* unpaired_writer(const RunIndex& run, const Value& value) {
  const Value* const source = value.sources.size() == 1 ? run.trace().find_value(value.sources.front()) : &value;
  const OpInstance* const instance = source == nullptr ? nullptr : run.producer(*source);
  return instance != nullptr && instance->partner == kNoInstance ? instance : nullptr;
}

using Scale = std::optional<AttentionScale>;

Scale times(Scale scale, double factor, const OpInstance* instance) {
  if (scale && factor != 1) *scale = {scale->factor * factor, instance};
  return scale;
}

// The factor on the queries or keys since the runs last agreed.
Scale operand_scale(const RunIndex& run, const Value& value, int depth) {
  const OpInstance* const instance = unpaired_writer(run, value);
  if (instance == nullptr) return AttentionScale{};
  std::vector<const Value*> inputs;
  const double factor = factor_of(run, *instance, inputs);
  if (factor == 0 || inputs.empty() || depth == kMostSteps) return std::nullopt;
  return times(operand_scale(run, *inputs.front(), depth + 1), factor, instance);
}

Scale product_scale(const RunIndex& run, const Value& query, const Value& key) {
  const Scale other = operand_scale(run, key, 0);
  return other ? times(operand_scale(run, query, 0), other->factor, other->instance) : std::nullopt;
}

Scale score_scale(const RunIndex& run, const Value& scores, int depth) {
  const OpInstance* const instance = depth < kMostSteps ? unpaired_writer(run, scores) : nullptr;
  if (instance == nullptr) return std::nullopt;
  std::vector<const Value*> inputs;
  const double factor = factor_of(run, *instance, inputs);
  const OpMeaning& meaning = run.meaning(*instance->op);
  if (meaning.role == OpRole::kMatrixProduct && inputs.size() >= 2) {
    return times(product_scale(run, *inputs[inputs.size() - 2], *inputs.back()),
                 argument(run.trace(), *instance->op, "alpha").value_or(1), instance);
  }
  if (factor == 0 && !meaning.has(kMasksScores)) return std::nullopt;
  for (const Value* input : inputs) {
    if (const Scale scale = score_scale(run, *input, depth + 1))
      return times(scale, factor == 0 ? 1 : factor, instance);
  }
  return std::nullopt;
}

Scale fused_scale(const RunIndex& run, const OpInstance& instance, std::span<const Value* const> inputs) {
  const auto shape = run.trace().layout(*inputs.front()).shape;
  if (inputs.size() < 2 || shape.empty()) return std::nullopt;
  const double usual = 1 / std::sqrt(static_cast<double>(shape.back()));
  return times(product_scale(run, *inputs[0], *inputs[1]), argument(run.trace(), *instance.op, "scale").value_or(usual),
               &instance);
}

}  // namespace

std::optional<AttentionScale> attention_scale(const RunIndex& run, const UnpairedPath& path) {
  const auto is_softmax = [&](const OpInstance* instance) { return run.meaning(*instance->op).has(kHasSoftmax); };
  if (std::ranges::count_if(path.instances, is_softmax) != 1) return std::nullopt;
  const OpInstance& instance = **std::ranges::find_if(path.instances, is_softmax);
  std::vector<const Value*> inputs;
  run.inputs(instance, inputs);
  if (inputs.empty() || instance.op->phase != Phase::kForward) return std::nullopt;
  const bool is_fused = run.meaning(*instance.op).role == OpRole::kFusedAttention;
  Scale scale = is_fused ? fused_scale(run, instance, inputs) : score_scale(run, *inputs.front(), 0);
  if (scale && scale->instance == nullptr) scale->instance = &instance;
  return scale;
}

}  // namespace opscope
