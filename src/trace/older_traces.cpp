#include "trace/older_traces.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/numbers.h"
#include "base/strings.h"
#include "trace/vitals_file.h"

namespace opscope {
namespace {

template <class Range>
auto kept_in(Trace& trace, const Range& items) {
  using Item = std::ranges::range_value_t<Range>;
  auto* const first = static_cast<Item*>(trace.arena->allocate((items.size() + 1) * sizeof(Item), alignof(Item)));
  std::uninitialized_copy(items.begin(), items.end(), first);
  return std::span<const Item>(first, items.size());
}

TextId add_derived_text(Trace& trace, std::string_view text) {
  if (text.empty()) return 0;
  const auto id = static_cast<TextId>(trace.texts.size());
  trace.texts.push_back({id, {kept_in(trace, text).data(), text.size()}});
  return id;
}

// "3", "3:5", "3:", ":5" or "::10"
void derive_steps(std::string_view text, Filters& filters) {
  const auto parts = split(text, ':');
  filters.first_step = parse_number<std::uint64_t>(parts[0]).value_or(0);
  filters.end_step =
      parts.size() == 1 ? filters.first_step + 1 : parse_number<std::uint64_t>(parts[1]).value_or(Filters::kOpenEnd);
  if (parts.size() > 2) filters.every = parse_number<std::uint64_t>(parts.back()).value_or(1);
}

// From "steps 3:5; ops mm, addmm; not modules head".
void derive_filters(Trace& trace) {
  constexpr std::string_view kSteps = "steps ";
  constexpr std::pair<std::string_view, std::span<const TextId> Filters::*> kLists[] = {
      {"ops ", &Filters::ops},
      {"not ops ", &Filters::skipped_ops},
      {"modules ", &Filters::modules},
      {"not modules ", &Filters::skipped_modules}};
  for (const std::string& part : split(trace.filters(), ';')) {
    if (part.starts_with(kSteps)) derive_steps(part.substr(kSteps.size()), trace.selection);
    for (const auto& [prefix, list] : kLists) {
      if (!part.starts_with(prefix)) continue;
      std::vector<TextId> patterns;
      for (const std::string& pattern : split(part.substr(prefix.size()), ','))
        patterns.push_back(add_derived_text(trace, pattern));
      trace.selection.*list = kept_in(trace, patterns);
    }
  }
}

// From "exp_avg of head.weight", or "exp_avg" for a parameter without a name.
void derive_owners_of_state(Trace& trace) {
  constexpr std::string_view kOf = " of ";
  for (auto& [storage, labels] : trace.labels) {
    for (Label& label : labels) {
      if (label.role != Role::kOptimizerState) continue;
      const std::string_view name = trace.text(label.name);
      const std::size_t of = name.find(kOf);
      label.key = add_derived_text(trace, name.substr(0, of));
      if (of != std::string_view::npos) label.owner = add_derived_text(trace, name.substr(of + kOf.size()));
    }
  }
}

void derive_optimizer_ops(Trace& trace) {
  std::vector<bool> in_optimizer(trace.stacks.size());
  for (std::size_t id = 1; id < in_optimizer.size(); ++id) {
    const Frame& frame = trace.frames[trace.stacks[id].frame];
    const std::string_view file = trace.text(frame.file);
    const bool is_optimizer =
        (contains(file, "/torch/optim/") && !file.ends_with("/swa_utils.py")) || file.ends_with("grad_scaler.py");
    in_optimizer[id] = frame.owner == CodeOwner::kFramework && (is_optimizer || in_optimizer[trace.stacks[id].caller]);
  }
  for (Op& op : trace.ops) op.in_optimizer = op.phase == Phase::kOptimizer && in_optimizer[op.stack];
}

OptimizerSetting setting_from(Trace& trace, TextId name, std::uint32_t item, std::string_view text) {
  if (text == "True" || text == "False") return {name, item, ScalarKind::kBool, text == "True" ? 1 : 0};
  if (const auto integer = parse_number<std::int64_t>(text)) return {name, item, ScalarKind::kInteger, *integer};
  if (const auto real = parse_number<double>(text))
    return {name, item, ScalarKind::kReal, std::bit_cast<std::int64_t>(*real)};
  return {name, item, ScalarKind::kText, add_derived_text(trace, text)};
}

// The vitals have them as Python prints them, and lack those that are False.
std::span<const OptimizerSetting> defaults_from(Trace& trace, const Vitals& vitals, std::string_view prefix) {
  std::vector<OptimizerSetting> defaults;
  for (const auto& [key, value] : vitals) {
    const std::string_view name = key.starts_with(prefix) ? std::string_view(key).substr(prefix.size()) : "";
    if (name.empty() || name == "type" || contains(name, ".")) continue;
    const TextId id = add_derived_text(trace, name);
    const bool is_tuple = value.starts_with('(') && value.ends_with(')');
    std::uint32_t item = 0;
    for (const std::string& part : is_tuple ? split(value.substr(1, value.size() - 2), ',') : std::vector{value}) {
      if (!part.empty()) defaults.push_back(setting_from(trace, id, is_tuple ? ++item : 0, part));
    }
  }
  return kept_in(trace, defaults);
}

void derive_optimizers(Trace& trace) {
  VitalsFile file;
  try {
    file = read_vitals_file(trace.folder);
  } catch (const Error&) {
    return;  // whoever asks for the vitals is told why
  }
  while (file.damage.empty()) {
    const auto id = static_cast<OptimizerId>(trace.optimizers.size());
    const std::string prefix = id == 1 ? "Optimizer." : fmt::format("Optimizer.{}.", id);
    const auto type = file.vitals.find(prefix + "type");
    if (type == file.vitals.end()) return;
    const bool is_torchs =
        is_one_of(type->second, {"ASGD", "Adadelta", "Adafactor", "Adagrad", "Adam", "AdamW", "Adamax", "LBFGS", "Muon",
                                 "NAdam", "RAdam", "RMSprop", "Rprop", "SGD", "SparseAdam"});
    const TextId name = add_derived_text(trace, type->second);
    trace.optimizers.push_back({id, name, is_torchs ? name : 0, defaults_from(trace, file.vitals, prefix)});
  }
}

// A skipped update has left no state of the parameters, or with a fused optimizer one with the gradients that
// overflowed.
void derive_scaler_decisions(Trace& trace) {
  std::map<std::uint64_t, bool> overflowed;
  for (const ParameterState& state : trace.parameter_states) {
    const Value* const gradient = trace.find_value(state.gradient);
    if (gradient != nullptr)
      overflowed[state.step] |= trace.digest_counts(*gradient).value_or(Digest{}).nonfinite() != 0;
  }
  std::set<std::uint64_t> scaled_steps;
  for (const StepEnd& end : trace.step_ends) {
    if (end.signal == StepSignal::kScaler) scaled_steps.insert(end.step);
  }
  for (const std::uint64_t step : scaled_steps) {
    const auto found = overflowed.find(step);
    trace.scaler_decisions.push_back({.step = step, .skipped = found == overflowed.end() || found->second});
  }
}

}  // namespace

void derive_facts_of_older_trace(Trace& trace) {
  derive_filters(trace);
  derive_owners_of_state(trace);
  derive_optimizer_ops(trace);
  derive_optimizers(trace);
  derive_scaler_decisions(trace);
}

}  // namespace opscope
