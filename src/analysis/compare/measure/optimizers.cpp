#include "analysis/compare/measure/optimizers.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/compare/expect/tolerances.h"
#include "base/strings.h"

namespace opscope {
namespace {

struct SettingsOfRun {
  const Trace* trace;
  std::span<const OptimizerSetting> all;
};

bool chooses_kernel(std::string_view name) {
  return is_one_of(name, {"fused", "foreach", "capturable", "differentiable"});
}

// A number that the other lacks counts as 0, as a switch that is off does.
bool numbers_agree(SettingsOfRun ours, SettingsOfRun theirs, bool only_shared) {
  return std::ranges::all_of(ours.all, [&](const OptimizerSetting& setting) {
    const std::string_view name = ours.trace->text(setting.name);
    if (setting.kind == ScalarKind::kText || chooses_kernel(name)) return true;
    const auto other = theirs.trace->setting(theirs.all, name, setting.item);
    // One run may keep in a float32 tensor what the other has as a double.
    return (only_shared && !other) ||
           std::abs(setting.number() - other.value_or(0)) <= kFloatRounding * std::abs(setting.number());
  });
}

std::vector<SettingsOfRun> groups_in(const Trace& trace, std::uint64_t step) {
  std::vector<SettingsOfRun> groups;
  for (const OptimizerUpdate& update : trace.updates_in(step)) {
    for (std::size_t i = 0; i < update.groups.size(); ++i) {
      const auto settings = trace.settings_of(update, i);
      const auto is_same = [&](const SettingsOfRun& group) { return group.all.data() == settings.data(); };
      if (std::ranges::none_of(groups, is_same)) groups.push_back({&trace, settings});
    }
  }
  return groups;
}

// Runs may divide their parameters into other groups, and a scheduler adds settings of its own.
bool each_has_a_match(std::span<const SettingsOfRun> ours, std::span<const SettingsOfRun> theirs) {
  return std::ranges::all_of(ours, [&](const SettingsOfRun& group) {
    return std::ranges::any_of(theirs, [&](const SettingsOfRun& other) { return numbers_agree(group, other, true); });
  });
}

}  // namespace

bool has_adaptive_optimizer(const Trace& trace) {
  const auto optimizers = std::span(trace.optimizers).subspan(1);
  if (!optimizers.empty() && std::ranges::count(optimizers, TextId{0}, &Optimizer::torch_type) == 0) {
    return std::ranges::any_of(
        optimizers, [&](const Optimizer& one) { return !is_one_of(trace.text(one.torch_type), {"SGD", "ASGD"}); });
  }
  // The name of any other says nothing, but its ops do.
  return std::ranges::any_of(trace.ops,
                             [&](const Op& op) { return op.in_optimizer && trace.meaning(op).has(kNormalizes); });
}

bool optimizers_differ(const Trace& reference, const Trace& candidate) {
  if (reference.optimizers.size() == 1 || candidate.optimizers.size() == 1) return false;
  return !std::ranges::equal(reference.optimizers, candidate.optimizers, [&](const Optimizer& a, const Optimizer& b) {
    const SettingsOfRun theirs{&reference, a.defaults};
    const SettingsOfRun ours{&candidate, b.defaults};
    // A class of the program's own may have been renamed.
    const bool types_differ =
        a.torch_type != 0 && b.torch_type != 0 && reference.text(a.torch_type) != candidate.text(b.torch_type);
    return !types_differ && numbers_agree(theirs, ours, false) && numbers_agree(ours, theirs, false);
  });
}

bool update_settings_differ(const Trace& reference, std::uint64_t their_step, const Trace& candidate,
                            std::uint64_t step) {
  const auto theirs = groups_in(reference, their_step);
  const auto ours = groups_in(candidate, step);
  return !theirs.empty() && !ours.empty() && !(each_has_a_match(ours, theirs) && each_has_a_match(theirs, ours));
}

SettingContrasts contrast_settings(const Trace& reference, const ParameterState& theirs, const Trace& candidate,
                                   const ParameterState& ours) {
  SettingContrasts found;
  const auto their_settings = reference.settings_of(theirs);
  for (const OptimizerSetting& setting : candidate.settings_of(ours)) {
    const std::string_view name = candidate.text(setting.name);
    const auto other = reference.setting(their_settings, name, setting.item);
    // A scheduler keeps numbers of its own in the groups.
    const bool is_own =
        name == kLearningRate || candidate.setting(candidate.optimizers[ours.optimizer].defaults, name, setting.item);
    if (!other || !is_own || setting.kind == ScalarKind::kText || chooses_kernel(name)) continue;
    const double apart = std::abs(setting.number() - *other) / std::max(std::abs(setting.number()), std::abs(*other));
    if (std::isnan(apart) || apart <= kFloatRounding) continue;
    const bool is_switch = setting.kind == ScalarKind::kBool;
    const auto text = [&](double number) {
      return is_switch ? std::string(number != 0 ? "True" : "False")
                       : fmt::format("{:.{}g}", number, apart > kArgumentRounding ? 4 : 8);
    };
    found.is_plain |= !is_switch && apart > kArgumentRounding;
    found.contrasts.insert(name == kLearningRate ? found.contrasts.begin() : found.contrasts.end(),
                           {setting.item == 0 ? std::string(name) : fmt::format("{}[{}]", name, setting.item - 1),
                            text(*other), text(setting.number())});
  }
  return found;
}

}  // namespace opscope
