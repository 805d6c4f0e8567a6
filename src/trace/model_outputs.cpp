#include "trace/model_outputs.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

namespace opscope {
namespace {

bool has_nan(const Trace& trace, const Value& value) { return trace.digest_counts(value).value_or(Digest{}).nan != 0; }

// Whether a NaN in `whole` lies outside this part of it.
bool leaves_out_nan(const Trace& trace, const Value& part, const Value& whole) {
  return part.digest.is_known() && !has_nan(trace, part) && has_nan(trace, whole);
}

void add_returned(const Trace& trace, ValueId id, std::vector<ValueId>& outputs) {
  std::vector<const Value*> pending{trace.find_value(id)};
  std::unordered_set<ValueId> seen;
  while (!pending.empty()) {
    const Value* const value = pending.back();
    pending.pop_back();
    if (value == nullptr) continue;
    if (value->origin == Origin::kComputed) outputs.push_back(value->id);
    for (const ValueId source : value->sources) {
      const Value* const whole = trace.find_value(source);
      if (whole != nullptr && !leaves_out_nan(trace, *value, *whole) && seen.insert(source).second)
        pending.push_back(whole);
    }
  }
}

// A call's return goes unseen if it raised or never ended, if filters left out its results, if it returned them in
// another form than tensors, and in older recordings.
bool return_was_seen(const ModuleCall& call) {
  return call.is_outermost && !call.outputs.empty() && std::ranges::count(call.outputs, ValueId{0}) == 0;
}

std::vector<const Op*> ops_of_unseen_returns(const Trace& trace) {
  std::vector<const ModuleCall*> seen;
  for (const ModuleCall& call : trace.module_calls) {
    if (return_was_seen(call)) seen.push_back(&call);
  }
  std::ranges::sort(seen, {}, &ModuleCall::first_op);
  std::vector<const Op*> ops;
  auto next = seen.begin();
  OpId seen_up_to = 0;
  for (const Op& op : trace.ops) {
    for (; next != seen.end() && (*next)->first_op <= op.id; ++next)
      seen_up_to = std::max(seen_up_to, (*next)->last_op);
    if (op.id > seen_up_to && op.module != 0 && op.phase == Phase::kForward) ops.push_back(&op);
  }
  return ops;
}

// Takes a model's outputs to be what is read outside any module, or never used.
class OutputInference {
 public:
  explicit OutputInference(const Trace& trace)
      : trace_(trace), is_used_inside_(trace.values.size()), is_read_outside_(trace.values.size()) {
    for (const Op& op : trace.ops) note_reads(op);
    std::unordered_set<StorageId> written_later;
    for (const Value& value : trace.values | std::views::reverse) {
      if (value.origin == Origin::kComputed && !written_later.insert(value.storage).second)
        is_used_inside_[position(value)] = true;
      pass_to_sources(value);
    }
  }

  void add_outputs_of(const Op& op, std::vector<ValueId>& outputs) const {
    const bool is_used = std::ranges::any_of(op.outputs, [&](const Port& port) {
      const Value* const value = trace_.find_value(port.value);
      return value != nullptr && (is_used_inside_[position(*value)] || is_read_outside_[position(*value)]);
    });
    for (const Port& port : op.outputs) {
      const Value* const value = trace_.find_value(port.value);
      if (value != nullptr && value->origin == Origin::kComputed && (!is_used || is_read_outside_[position(*value)]))
        outputs.push_back(value->id);
    }
  }

 private:
  std::size_t position(const Value& value) const { return static_cast<std::size_t>(&value - trace_.values.data()); }

  void note_reads(const Op& op) {
    auto& flags = op.module == 0 && op.phase != Phase::kBackward ? is_read_outside_ : is_used_inside_;
    for (const Port& port : op.inputs) {
      if (const Value* value = reads(port.access) ? trace_.find_value(port.value) : nullptr)
        flags[position(*value)] = true;
    }
  }

  void pass_to_sources(const Value& value) {
    for (const ValueId id : value.sources) {
      const Value* const source = trace_.find_value(id);
      if (source == nullptr) continue;
      if (is_used_inside_[position(value)]) is_used_inside_[position(*source)] = true;
      if (is_read_outside_[position(value)] && !leaves_out_nan(trace_, value, *source))
        is_read_outside_[position(*source)] = true;
    }
  }

  const Trace& trace_;
  std::vector<bool> is_used_inside_;
  std::vector<bool> is_read_outside_;
};

}  // namespace

std::vector<ValueId> find_model_outputs(const Trace& trace) {
  std::vector<ValueId> outputs;
  for (const ModuleCall& call : trace.module_calls) {
    for (const ValueId id : call.is_outermost ? call.outputs : std::span<const ValueId>())
      add_returned(trace, id, outputs);
  }
  if (const auto unseen = ops_of_unseen_returns(trace); !unseen.empty()) {
    const OutputInference inference(trace);
    for (const Op* op : unseen) inference.add_outputs_of(*op, outputs);
  }
  std::ranges::sort(outputs);
  outputs.erase(std::ranges::unique(outputs).begin(), outputs.end());
  return outputs;
}

}  // namespace opscope
