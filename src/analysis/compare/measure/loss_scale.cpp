#include "analysis/compare/measure/loss_scale.h"

#include <algorithm>
#include <cmath>

#include "analysis/compare/expect/tolerances.h"
#include "analysis/compare/measure/arguments.h"

namespace opscope {
namespace {

double loss_scale_of(const RunIndex& run, std::uint64_t number) {
  if (!run.steps().contains(number)) return 1;
  const StepIndex& step = run.steps().at(number);
  if (step.scaler_scale) return *step.scaler_scale > 0 ? *step.scaler_scale : 1;
  if (step.losses.empty()) return 1;
  const Trace& trace = run.trace();
  const Digest seed = step.seeds.empty() ? Digest{} : trace.digest(*step.seeds.back()).value_or(Digest{});
  if (seed.count == 1 && seed.mean > 1 && is_taken_out(run, step, seed.mean)) return seed.mean;

  std::vector<const Value*> inputs;
  const Value* value = trace.find_value(step.losses.back()->value);
  for (const OpInstance* instance = run.producer(*value); instance != nullptr; instance = run.producer(*value)) {
    const double factor = factor_of(run, *instance, inputs);
    if (factor <= 0 || inputs.empty() || inputs.front()->id >= value->id) break;
    value = inputs.front();
    if (factor > 1 && is_taken_out(run, step, factor)) return factor;
  }
  return 1;
}

}  // namespace

bool is_taken_out(const RunIndex& run, const StepIndex& step, double scale, double tolerance) {
  std::vector<const Value*> inputs;
  return !step.losses.empty() && std::ranges::any_of(run.instances_of(step), [&](const OpInstance& instance) {
    return instance.op->id > step.losses.back()->after_op && instance.op->phase != Phase::kBackward &&
           std::abs(factor_of(run, instance, inputs) * scale - 1) < tolerance;
  });
}

double relative_loss_scale(const RunIndex& reference, const RunIndex& candidate, std::uint64_t step,
                           const CompareOptions& options) {
  return options.loss_scale ? *options.loss_scale : loss_scale_of(candidate, step) / loss_scale_of(reference, step);
}

double nearest_loss_scale(double ratio) {
  if (ratio < 1) return 1 / nearest_loss_scale(1 / ratio);
  const double binary = std::exp2(std::round(std::log2(ratio)));
  const double unit = std::pow(10, std::floor(std::log10(ratio * (1 + kLargeError / 2))));
  const double decimal = ratio > 3 * unit && unit > 1 ? 5 * unit : unit;
  // 1,000 and 1,024 are within rounding of each other, and powers of two are far more usual.
  const double nearest = std::abs(decimal - ratio) * 4 < std::abs(binary - ratio) ? decimal : binary;
  return std::abs(nearest / ratio - 1) <= kLargeError ? nearest : 1;
}

bool was_skipped(const RunIndex& run, const StepIndex& step) {
  if (step.scaler_skipped) return *step.scaler_skipped;
  // A loss scale that is written by hand, or by a framework, announces no decision.
  const Trace& trace = run.trace();
  const auto has_nonfinite = [&](const Value* value) {
    return value != nullptr && trace.digest_counts(*value).value_or(Digest{}).nonfinite() != 0;
  };
  return std::ranges::any_of(step.gradients,
                             [&](const auto& entry) { return has_nonfinite(trace.find_value(entry.second->value)); }) &&
         std::ranges::none_of(step.updates, [&](const auto& entry) { return has_nonfinite(entry.second.after); }) &&
         (step.scaler_scale || step.updates.empty());
}

}  // namespace opscope
