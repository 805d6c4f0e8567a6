#include "analysis/compare/run_index.h"

#include <algorithm>
#include <utility>

namespace opscope {

bool is_filled(const Trace& trace, const Value& view) {
  std::uint64_t written = 0;
  for (const ValueId id : view.sources.size() > 1 ? view.sources : view.sources.first(0)) {
    const Value* const source = trace.find_value(id);
    if (source != nullptr && source->origin == Origin::kComputed) written += trace.element_count(*source);
  }
  return written != 0 && written >= trace.element_count(view);
}

RunIndex::RunIndex(const Trace& trace, StepRange steps, std::int64_t shift, std::uint64_t first_common_step)
    : trace_(trace),
      named_(trace, std::max(steps.first, first_common_step)),
      producers_(trace.values.size(), kNoInstance) {
  instances_.reserve(trace.ops.size());
  for (const Op& op : trace.ops) {
    const OpKind kind = trace.kind(op);
    if (kind == OpKind::kView || kind == OpKind::kAllocate || kind == OpKind::kImport || op.threw) continue;
    const auto [step, is_new] = steps_.try_emplace(op.step);
    if (is_new) step->second = {.number = op.step, .first_instance = static_cast<std::uint32_t>(instances_.size())};
    add_instances(op);
    step->second.end_instance = static_cast<std::uint32_t>(instances_.size());
    note_named_tensors(op, step->second);
  }
  add_marks();
  if (trace.properties.contains("dropped_steps")) note_cut_steps();
  find_final_values();
  find_junk();
  renumber_steps(steps, shift);
}

void RunIndex::renumber_steps(StepRange wanted, std::int64_t shift) {
  std::map<std::uint64_t, StepIndex> renumbered;
  for (auto& [number, step] : steps_) {
    if (wanted.contains(number)) renumbered.emplace(number + static_cast<std::uint64_t>(shift), std::move(step));
  }
  steps_ = std::move(renumbered);
}

const OpInstance* RunIndex::producer(const Value& value) const {
  const std::uint32_t index = producers_[position(value)];
  return index == kNoInstance ? nullptr : &instances_[index];
}

void RunIndex::inputs(const OpInstance& instance, std::vector<const Value*>& values) const {
  values.clear();
  for_each_of(instance, instance.op->inputs, [&](const Port& port) {
    const Value* const value =
        reads(port.access) && !trace_.is_opaque(*instance.op, port) ? trace_.find_value(port.value) : nullptr;
    if (value != nullptr) values.push_back(value);
  });
}

void RunIndex::outputs(const OpInstance& instance, std::vector<const Value*>& values) const {
  values.clear();
  for_each_of(instance, instance.op->outputs, [&](const Port& port) {
    if (const Value* value = trace_.find_value(port.value)) values.push_back(value);
  });
}

void RunIndex::add_instances(const Op& op) {
  std::uint32_t items = 0;
  for (const Port& port : meaning(op).has(kPairsItems) ? op.outputs : std::span<const Port>())
    items = std::max(items, port.item);
  items = std::min(items, static_cast<std::uint32_t>(op.outputs.size()));
  const auto first = static_cast<std::uint32_t>(instances_.size());
  for (std::uint32_t item = std::min(items, 1U); item <= items; ++item)
    instances_.push_back({.op = &op, .item = item, .in_optimizer = op.in_optimizer});
  for (const Port& port : op.outputs) {
    const std::uint32_t offset = items == 0 || port.item == 0 ? 0 : std::min(port.item, items) - 1;
    if (const Value* value = trace_.find_value(port.value)) producers_[position(*value)] = first + offset;
  }
}

void RunIndex::note_named_tensors(const Op& op, StepIndex& step) {
  const auto whole = [&](const Port& port) -> std::pair<const Value*, std::size_t> {
    const Value* const value = trace_.find_value(port.value);
    const auto index = value != nullptr ? named_.whole(*value) : std::nullopt;
    // Initialisation writes parameters too, and is compared op by op.
    const bool is_update =
        index && named_.is_in_use(*value, op) &&
        (named_tensors()[*index].role == Role::kBuffer ? op.module != 0 : op.phase == Phase::kOptimizer);
    return is_update ? std::pair(value, *index) : std::pair(nullptr, 0);
  };
  if (op.module == 0 && op.phase != Phase::kOptimizer) return;
  for (const Port& port : op.inputs) {
    if (!writes(port.access)) continue;
    if (const auto [value, index] = whole(port); value != nullptr)
      step.updates.try_emplace(index, StepIndex::Update{.before = value, .first_writer = &op});
  }
  for (const Port& port : op.outputs) {
    if (const auto [value, index] = whole(port); value != nullptr) step.updates[index].after = value;
  }
}

// A large step spans several files, and two runs that were kept within a size have lost other parts of it.
void RunIndex::note_cut_steps() {
  for (std::size_t i = 1; i < trace_.ops.size(); ++i) {
    if (trace_.ops[i].id == trace_.op_from(trace_.ops[i - 1].id + 1)) continue;
    if (const auto before = steps_.find(trace_.ops[i - 1].step); before != steps_.end())
      before->second.is_cut_short = !before->second.is_finished;
    steps_.erase(trace_.ops[i].step);
  }
}

void RunIndex::add_marks() {
  for (auto& [number, step] : steps_) step.scaler_skipped = trace_.scaler_skipped(number);
  for (const StepEnd& end : trace_.step_ends) {
    if (const auto step = steps_.find(end.step); step != steps_.end()) step->second.is_finished = true;
  }
  std::map<std::pair<std::uint64_t, std::size_t>, std::uint32_t> accumulations;
  for (const Mark& mark : trace_.marks) {
    const auto found = steps_.find(mark.step);
    const Value* const value = trace_.find_value(mark.value);
    if (found == steps_.end() || value == nullptr) continue;
    StepIndex& step = found->second;
    if (mark.kind == MarkKind::kLoss) step.losses.push_back(&mark);
    if (mark.kind == MarkKind::kSeed) step.seeds.push_back(value);
    if (mark.kind == MarkKind::kLossScale) step.scaler_scale = trace_.digest(*value).value_or(Digest{}).max;
    const Value* const leaf = trace_.find_value(mark.subject);
    const auto index = leaf != nullptr ? named_.whole(*leaf) : std::nullopt;
    if (!index) continue;
    step.accumulations = std::max(step.accumulations, ++accumulations[{mark.step, *index}]);
    if (const Mark* earlier = std::exchange(step.gradients[*index], &mark)) step.earlier_gradients[*index] = earlier;
  }
  for (const ParameterState& state : trace_.parameter_states) {
    const Value* const parameter = trace_.find_value(state.parameter);
    const Value* const gradient = trace_.find_value(state.gradient);
    const auto index = parameter != nullptr && gradient != nullptr ? named_.whole(*parameter) : std::nullopt;
    if (!index || !steps_.contains(state.step)) continue;
    steps_[state.step].used_gradients[*index] = gradient;
    steps_[state.step].states[*index] = &state;
  }
}

void RunIndex::find_junk() {
  may_hold_junk_.resize(trace_.values.size());
  const auto is_junk = [&](ValueId id) {
    const Value* const value = trace_.find_value(id);
    return value != nullptr && may_hold_junk(*value);
  };
  for (const Value& value : trace_.values) {
    const OpInstance* const instance = producer(value);
    bool keeps_junk = false;
    if (instance != nullptr && instance->op->phase != Phase::kOptimizer) {
      for_each_of(*instance, instance->op->inputs, [&](const Port& port) {
        const bool is_copied = meaning(*instance->op).keeps_values() && reads(port.access);
        keeps_junk |= (is_copied || port.access == Access::kUpdate) && is_junk(port.value);
      });
    }
    may_hold_junk_[position(value)] =
        value.origin == Origin::kUninitialized || trace_.is_opaque(value) ||
        (value.origin == Origin::kView && std::ranges::any_of(value.sources, is_junk) && !is_filled(trace_, value)) ||
        keeps_junk;
  }
}

void RunIndex::find_final_values() {
  std::vector<bool> is_used(trace_.values.size());
  for (const Op& op : trace_.ops) {
    for (const Port& port : op.inputs) {
      const Value* const value = reads(port.access) || writes(port.access) ? trace_.find_value(port.value) : nullptr;
      if (value != nullptr) is_used[position(*value)] = true;
    }
  }
  is_final_.resize(trace_.values.size());
  for (std::size_t i = trace_.values.size(); i-- > 0;) {
    const Value& value = trace_.values[i];
    for (const ValueId id : is_used[i] ? value.sources : std::span<const ValueId>()) {
      if (const Value* source = trace_.find_value(id)) is_used[position(*source)] = true;
    }
    const OpInstance* const instance = producer(value);
    is_final_[i] = !is_used[i] && instance != nullptr && instance->op->phase == Phase::kForward &&
                   instance->op->outputs.front().value == value.id && trace_.label(value) == nullptr;
  }
  // A kernel's results come in no order, and one that nothing reads beside one that is read is scratch space.
  for (const Op& op : trace_.ops) {
    if (!is_kernel(trace_.kind(op)) || op.outputs.empty()) continue;
    const auto is_read = [&](const Port& port) {
      const Value* const value = trace_.find_value(port.value);
      return value != nullptr && is_used[position(*value)];
    };
    const Value* const first = trace_.find_value(op.outputs.front().value);
    if (first != nullptr && std::ranges::any_of(op.outputs, is_read)) is_final_[position(*first)] = false;
  }
}

}  // namespace opscope
