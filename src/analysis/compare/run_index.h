#pragma once

#include <algorithm>
#include <limits>
#include <map>
#include <span>
#include <vector>

#include "analysis/compare/named_tensors.h"
#include "base/selection.h"
#include "trace/trace.h"

namespace opscope {

inline constexpr std::uint32_t kNoInstance = std::numeric_limits<std::uint32_t>::max();

// An op that computes something, or one position of a _foreach_ op's lists.
struct OpInstance {
  const Op* op = nullptr;
  std::uint32_t item = 0;
  std::uint32_t partner = kNoInstance;  // in the other run
  bool has_same_source = false;         // as its partner: their lines are the same, but for names
  bool in_optimizer = false;            // in an optimizer's own code, whose many forms are compared by their results
};

// Visits those of an op's ports or scalars that belong to the instance. Lists can be long, but those of one slot stand
// together and in order.
template <class Entry>
void for_each_of(const OpInstance& instance, std::span<const Entry> entries, const auto& visit) {
  while (instance.item != 0 && !entries.empty()) {
    const auto is_in_slot = [&](const Entry& entry) { return entry.slot == entries.front().slot; };
    const auto end = std::ranges::partition_point(entries.subspan(1), is_in_slot);
    const std::uint32_t item = entries.front().item == 0 ? 0 : instance.item;
    std::ranges::for_each(std::ranges::equal_range(entries.begin(), end, item, {}, &Entry::item), visit);
    entries = {end, entries.end()};
  }
  std::ranges::for_each(entries, visit);
}

struct StepIndex {
  struct Update {
    const Value* before = nullptr;
    const Value* after = nullptr;
    const Op* first_writer = nullptr;
  };
  std::uint64_t number = 0;  // in its own run
  std::uint32_t first_instance = 0;
  std::uint32_t end_instance = 0;
  std::uint32_t accumulations = 0;  // into one parameter's gradient
  bool is_finished = false;
  bool is_cut_short = false;  // its last ops were dropped
  std::optional<double> scaler_scale;
  std::optional<bool> scaler_skipped;
  std::vector<const Mark*> losses;
  std::vector<const Value*> seeds;
  std::map<std::size_t, const Mark*> gradients;          // the last of each, by index into named_tensors()
  std::map<std::size_t, const Value*> used_gradients;    // as the optimizer left them
  std::map<std::size_t, const Mark*> earlier_gradients;  // the last but one
  std::map<std::size_t, const ParameterState*> states;
  std::map<std::size_t, Update> updates;
};

inline bool end_alike(const StepIndex& a, const StepIndex& b) {
  return a.is_finished == b.is_finished && !a.is_cut_short && !b.is_cut_short;
}

// One run, arranged for comparison.
class RunIndex {
 public:
  // Only these steps are compared, each under its number plus `shift`.
  explicit RunIndex(const Trace& trace, StepRange steps = {}, std::int64_t shift = 0,
                    std::uint64_t first_common_step = 0);

  const Trace& trace() const { return trace_; }
  std::span<OpInstance> instances() { return instances_; }
  std::span<const OpInstance> instances() const { return instances_; }
  std::span<const OpInstance> instances_of(const StepIndex& step) const {
    return instances().subspan(step.first_instance, step.end_instance - step.first_instance);
  }
  const std::map<std::uint64_t, StepIndex>& steps() const { return steps_; }
  const std::vector<NamedTensor>& named_tensors() const { return named_.all(); }
  const NamedTensors& named() const { return named_; }
  const OpMeaning& meaning(const Op& op) const { return trace_.meaning(op); }

  std::size_t position(const Value& value) const { return static_cast<std::size_t>(&value - trace_.values.data()); }
  const OpInstance* producer(const Value& value) const;

  // Whether it is a result of the program: it stays in its memory, and no op reads it.
  bool is_final(const Value& value) const { return is_final_[position(value)]; }

  // Whether some of it may be uninitialised memory: it is allocated, and at most copied or written in parts since.
  // A kernel's private state counts too.
  bool may_hold_junk(const Value& value) const { return may_hold_junk_[position(value)]; }

  // These replace the vector's contents.
  void inputs(const OpInstance& instance, std::vector<const Value*>& values) const;
  void outputs(const OpInstance& instance, std::vector<const Value*>& values) const;

 private:
  void add_instances(const Op& op);
  void note_named_tensors(const Op& op, StepIndex& step);
  void renumber_steps(StepRange wanted, std::int64_t shift);
  void add_marks();
  void note_cut_steps();
  void find_final_values();
  void find_junk();

  const Trace& trace_;
  NamedTensors named_;
  std::vector<OpInstance> instances_;
  std::vector<std::uint32_t> producers_;
  std::vector<bool> is_final_;
  std::vector<bool> may_hold_junk_;
  std::map<std::uint64_t, StepIndex> steps_;
};

// Whether several writes, one for each part, have left nothing of the memory that a view shows uninitialised.
bool is_filled(const Trace& trace, const Value& view);

}  // namespace opscope
