#include "report/results/tensorboard_events.h"

#include <fmt/core.h>

#include "base/strings.h"
#include "report/results/diagnosis_report.h"
#include "report/step_summaries.h"
#include "report/text.h"
#include "report/thinning.h"

namespace opscope {
namespace {

void add_scalar(StepScalars& scalars, std::string tag, std::optional<double> number) {
  if (number) scalars.by_tag.emplace_back(std::move(tag), *number);
}

void add_layers(StepScalars& scalars, const StepSummary& summary) {
  for (const auto& [module, gradient, parameters, update] : summary.modules) {
    const std::string name = module.empty() ? "(model)" : printable(module);
    add_scalar(scalars, "layer_gradient_norm/" + name, gradient);
    add_scalar(scalars, "layer_parameter_norm/" + name, parameters);
    add_scalar(scalars, "layer_update_norm/" + name, update);
  }
}

}  // namespace

std::vector<StepScalars> step_scalars(std::span<const StepSummary> steps, std::uint64_t started_unix_ns,
                                      std::size_t most_with_layers) {
  std::vector<StepScalars> all;
  std::vector<std::size_t> with_layers;
  for (const StepSummary& summary : steps) {
    if (!summary.modules.empty()) with_layers.push_back(all.size());
    StepScalars& scalars =
        all.emplace_back(summary.step, 1e-9 * static_cast<double>(started_unix_ns + summary.time_ns));
    add_scalar(scalars, "opscope/loss", summary.loss);
    add_scalar(scalars, "opscope/gradient_norm", summary.gradient_norm);
    add_scalar(scalars, "opscope/loss_scale", summary.loss_scale);
    add_scalar(scalars, "opscope/learning_rate", learning_rate_of(summary));
    add_scalar(scalars, "opscope/update_norm", update_norm_of(summary));
    for (std::size_t i = 0; summary.learning_rates.size() > 1 && i < summary.learning_rates.size(); ++i)
      add_scalar(scalars, fmt::format("group_learning_rate/{}", i), summary.learning_rates[i]);
  }
  const auto height = [&](std::size_t i) { return steps[with_layers[i]].gradient_norm.value_or(0); };
  for (const std::size_t i : highest_of_stretches(with_layers.size(), most_with_layers, height))
    add_layers(all[with_layers[i]], steps[with_layers[i]]);
  return all;
}

std::string diagnosis_markdown(const Diagnosis& diagnosis) {
  // Unlike a fenced block, an indented one cannot be ended by what it holds.
  return "    " + replaced(diagnosis_text(diagnosis), "\n", "\n    ");
}

}  // namespace opscope
