#include "analysis/compare/align/gathered_parameters.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "analysis/compare/measure/difference.h"
#include "analysis/compare/run_index.h"
#include "analysis/links.h"

namespace opscope {
namespace {

void add_shard(std::vector<HeldShard>& shards, const Trace& trace, ValueId id) {
  const Value* const value = trace.find_value(id);
  const auto digest = value != nullptr ? trace.digest(*value) : std::nullopt;
  if (!digest) return;
  const auto offset = trace.layout(*value).global_offset;
  const auto same = std::ranges::find_if(shards, [&](const HeldShard& shard) {
    return shard.digest.checksum == digest->checksum && shard.digest.count == digest->count &&
           std::ranges::equal(shard.offset, offset);
  });
  (same != shards.end() ? *same : shards.emplace_back(HeldShard{*digest, {offset.begin(), offset.end()}}))
      .ranks.push_back(trace.rank);
}

std::string module_of(const Trace& trace, const Op& op) {
  const Module& module = trace.modules[op.module];
  if (module.path == module.root_type) return "";
  std::string path = unwrapped_path(std::string(trace.text(module.path)) + ".");
  if (!path.empty()) path.pop_back();
  return path;
}

bool is_model_work(const Trace& trace, const Op& op) {
  const OpKind kind = trace.kind(op);
  return op.phase == Phase::kForward && (kind == OpKind::kCompute || kind == OpKind::kRandom) && op.module != 0 &&
         !trace.meaning(op).keeps_values();
}

void add_activation(GatheredParameters& gathered, const Trace& trace, const Op& op) {
  const Value* const output = op.outputs.empty() ? nullptr : trace.find_value(op.outputs.front().value);
  const auto digest = output != nullptr ? trace.digest(*output) : std::nullopt;
  if (!digest || digest->count < 2 || !is_floating(trace.layout(*output).dtype)) return;
  // A mask's constant drowns the rest, and depends on the dtype.
  if (constexpr double kMaskValue = -1e4; digest->min <= kMaskValue) return;
  const std::string_view source = trace.text(trace.frames[line_of(trace, op)].source);
  const auto [entry, is_new] =
      gathered.activations.try_emplace(fmt::format("{}\n{}\n{}", module_of(trace, op), trace.name(op), source));
  if (is_new) entry->second.op = summarize(trace, op);
  entry->second.squares += digest->l2() * digest->l2();
  entry->second.count += digest->count;
}

// Returns the first op of each module that is part of a graph, or else its first.
std::map<std::string, const Op*> survey_step(GatheredParameters& gathered, const Trace& trace, std::uint64_t step) {
  std::map<std::string, const Op*> first_ops;
  for (const Op& op : ops_of_step(trace, step)) {
    for (const Port& port : op.outputs) {
      if (const Value* output = trace.find_value(port.value))
        gathered.rounding = std::max(gathered.rounding, rounding_of(trace.layout(*output).dtype));
    }
    if (op.phase == Phase::kOptimizer && !gathered.update && !op.outputs.empty()) {
      const Value* const output = trace.find_value(op.outputs.front().value);
      if (output != nullptr && has_role(trace, *output, Role::kParameter)) gathered.update = summarize(trace, op, 1);
    }
    if (!is_model_work(trace, op)) continue;
    add_activation(gathered, trace, op);
    const Op*& first = first_ops[module_of(trace, op)];
    if (first == nullptr || (first->created_node == 0 && op.created_node != 0)) first = &op;
  }
  return first_ops;
}

OpSummary user_of(const Trace& trace, std::string name, const std::map<std::string, const Op*>& first_ops) {
  while (!name.empty()) {
    const auto dot = name.rfind('.');
    name.resize(dot == std::string::npos ? 0 : dot);
    if (const auto found = first_ops.find(name); found != first_ops.end()) return summarize(trace, *found->second);
  }
  return first_ops.empty() ? OpSummary{{.rank = trace.rank}} : summarize(trace, *first_ops.begin()->second);
}

void add_skipped_steps(GatheredParameters& gathered, const Trace& trace) {
  for (const ScalerDecision& decision : trace.scaler_decisions) {
    if (decision.skipped) gathered.skipped_steps.insert(decision.step);
  }
}

}  // namespace

void add_steps(GatheredParameters& gathered, const Trace& trace, StepRange steps) {
  merge_into(gathered.warnings, reader_warnings(trace.warnings));
  if (trace.parameter_states.empty()) return;
  add_skipped_steps(gathered, trace);
  const auto first_ops = gathered.ranks.insert(trace.rank).second
                             ? survey_step(gathered, trace, trace.parameter_states.front().step)
                             : std::map<std::string, const Op*>();
  // Two models may use one name.
  std::map<std::tuple<std::uint64_t, bool, TextId>, int> uses;
  for (const ParameterState& state : trace.parameter_states) {
    const Value* const value = trace.find_value(state.parameter);
    const Label* const label = value != nullptr ? trace.label(*value) : nullptr;
    if (label == nullptr || label->name == 0 || !steps.contains(state.step)) continue;
    std::string name = unwrapped_path(trace.text(label->name));
    if (const int use = ++uses[{state.step, state.is_initial, label->name}]; use > 1) name += fmt::format(" #{}", use);
    const auto [entry, is_new] = gathered.parameters.try_emplace(name);
    if (is_new) entry->second = {name, label->placement != 0, user_of(trace, name, first_ops)};
    ParameterStep& step = entry->second.steps[state.step];
    add_shard(state.is_initial ? step.initial : step.updated, trace, state.parameter);
    add_shard(step.gradient, trace, state.gradient);
    gathered.is_brief |= trace.digest_counts(*value).value_or(Digest{}).is_brief;
  }
}

std::optional<std::pair<const HeldShard*, const HeldShard*>> find_disagreement(const std::vector<HeldShard>& shards) {
  std::map<std::vector<std::int64_t>, const HeldShard*> by_offset;
  for (const HeldShard& shard : shards) {
    const auto [known, is_new] = by_offset.try_emplace(shard.offset, &shard);
    if (is_new || known->second->digest.count != shard.digest.count) continue;
    // The odd one out comes second.
    return known->second->ranks.size() >= shard.ranks.size() ? std::pair(known->second, &shard)
                                                             : std::pair(&shard, known->second);
  }
  return std::nullopt;
}

}  // namespace opscope
