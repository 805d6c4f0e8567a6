#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <memory_resource>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/selection.h"
#include "digest/digest.h"
#include "digest/rows.h"
#include "ops/op_meaning.h"
#include "trace/records.h"

namespace opscope {

// One process's trace in memory. The reader guarantees that ids into the index tables are in range.
// An op, value or node that a record names may be absent, because its step was dropped or not loaded.
struct Trace {
  std::filesystem::path folder;
  std::uint32_t rank = 0;
  std::map<std::string_view, std::string_view> properties;
  Filters selection;
  std::optional<Ending> ending;      // absent if the process was killed or is still running
  std::optional<DeviceStall> stall;  // that has lasted to the end
  std::vector<std::string> warnings;
  std::vector<BadStep> bad_steps;
  std::vector<Returned> returned;
  std::vector<StepRange> excerpt;  // the steps that were read, if they were picked from a large recording

  // Indexed by id; the first entry of each stands for "none".
  std::vector<Text> texts{1};
  std::vector<Frame> frames{1};
  std::vector<Stack> stacks{1};
  std::vector<Module> modules{1};
  std::vector<OpType> op_types{1};
  std::vector<OpMeaning> op_meanings{1};  // of each op type
  std::vector<Layout> layouts{1};
  std::vector<Optimizer> optimizers{1};
  std::unordered_map<StorageId, std::vector<Label>> labels;

  // In order of id. An op comes after the values that it names, and a value after its sources.
  std::vector<Op> ops;
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<Collective> collectives;
  std::vector<GroupSettings> group_settings;

  // The ids, in order, of hidden kernels that turned out to have written nothing. They are not among the ops.
  std::vector<OpId> void_ops;

  // The computed values that outermost module calls returned, whole or in part. Where a return was not seen, they are
  // inferred from the data flow.
  std::vector<ValueId> model_outputs;

  // In the order in which they happened.
  std::vector<Mark> marks;
  std::vector<ModuleCall> module_calls;
  std::vector<OptimizerUpdate> updates;
  std::vector<ScalerDecision> scaler_decisions;
  std::vector<ParameterState> parameter_states;
  std::vector<BackwardFailure> backward_failures;
  std::vector<StepEnd> step_ends;
  std::vector<LoopEvent> loop_events;
  std::vector<LoadedBatch> batches;
  std::vector<Spots> spots;
  std::vector<Allocation> allocations;  // these two only if they were asked for
  std::vector<Release> releases;

  // By value, and only if they were asked for.
  std::unordered_map<ValueId, std::span<const RowSketch>> rows;

  // Holds the bytes behind every string_view and span above.
  std::unique_ptr<std::pmr::monotonic_buffer_resource> arena = std::make_unique<std::pmr::monotonic_buffer_resource>();

  std::string_view property(std::string_view key) const;  // empty if it is absent

  std::string_view dump_format() const { return property("imported"); }  // the tool that wrote it, if not opscope
  bool is_dump() const { return !dump_format().empty(); }
  bool is_dry_run() const { return properties.contains("dry_run"); }
  bool is_watched() const { return properties.contains("watched"); }
  bool is_replay() const { return properties.contains("replay") && !bad_steps.empty(); }

  // What the recording was limited to, in words: "steps 3:5; ops mm". Empty if it holds everything.
  std::string_view filters() const { return property("filtered"); }
  bool skips_steps() const;
  bool skips_ops() const;  // by name or by module, which leaves gaps in the data flow

  const Op* find_op(OpId id) const;
  OpId op_from(OpId id) const;  // the first id from this one on that is not void
  const Value* find_value(ValueId id) const;
  const Node* find_node(NodeId id) const;
  const Collective* find_collective(CollectiveId id) const;

  // What these do not find is unknown. Dumps, C++ programs and older recordings have fewer facts.
  const ModuleCall* call_of(const Op& op) const;  // of its module; for an op of a backward formula, its forward op's
  ModuleMode mode_of(const Op& op) const;
  bool is_model_output(const Value& value) const;
  std::span<const OptimizerUpdate> updates_in(std::uint64_t step) const;
  std::span<const OptimizerSetting> settings_of(const OptimizerUpdate& update, std::size_t group) const;
  std::span<const OptimizerSetting> settings_of(const ParameterState& state) const;
  std::optional<double> setting(std::span<const OptimizerSetting> settings, std::string_view name,
                                std::uint32_t item = 0) const;
  std::optional<bool> scaler_skipped(std::uint64_t step) const;  // any optimizer's update

  std::string_view text(TextId id) const { return texts[id].bytes; }
  std::string_view name(const Op& op) const { return text(op_types[op.type].name); }
  OpKind kind(const Op& op) const { return op_types[op.type].kind; }
  const OpMeaning& meaning(const Op& op) const { return op_meanings[op.type]; }
  std::string_view slot_name(const Op& op, std::uint16_t slot) const;

  // Whether it holds a kernel's private state, whose elements mean nothing to anyone else.
  bool is_opaque(const Op& op, const Port& port) const {
    return !meaning(op).opaque_slots.empty() && meaning(op).is_opaque(slot_name(op, port.slot));
  }
  bool is_opaque(const Value& value) const;

  const Layout& layout(const Value& value) const { return layouts[value.layout]; }
  std::uint64_t element_count(const Value& value) const;
  const Label* label(const Value& value) const;

  // The sketch and checksum are zero where value.digest.rearranged is set.
  std::optional<Digest> digest(const Value& value) const;
  std::optional<Digest> digest_counts(const Value& value) const;  // quicker, and has only the counts
};

}  // namespace opscope
