#pragma once

#include <unordered_map>
#include <vector>

#include "digest/rows.h"
#include "record/thread_state.h"

namespace opscope {

// Keeps row sketches of the activations of the first steps, within a budget. An activation is computed from weights and
// from something else, so neither a weight nor a raw input gets any. Not thread-safe.
class RowKeeper {
 public:
  RowKeeper(std::uint64_t steps, std::uint64_t max_bytes, TraceWriter& writer, ValueTracker& values,
            DeviceQueue& devices, ParallelFor parallel_for);

  bool is_on(std::uint64_t step) const { return steps_left_ != 0 || step == step_; }

  // For an op of a forward pass. Its inputs are looked at before it can overwrite them.
  void begin_op(OpenOp& op, const adapter::OpType& type);
  void end_op(const OpenOp& op, std::span<const adapter::Tensor> outputs);

  void note_return(const adapter::Tensor& tensor, ValueId value, bool is_outermost, std::uint64_t step);

 private:
  // Each has a budget of its own, so that the many results within modules leave room for those that matter most.
  enum Tier : std::uint8_t { kInner, kModuleOutput, kEdgeOfModel, kTiers };

  // The latest write to a storage on a device. Its history leaves out a kernel that may have written nothing.
  struct DeviceWrite {
    OpId op = 0;
    const void* stream = nullptr;
  };

  bool is_activation(Contents contents) const {
    return contents == Contents::kActivation || (contents == Contents::kProduct && !knows_weights_);
  }
  bool may_apply_weight(const OpenOp& op, const adapter::OpType& type);
  void keep(const adapter::Tensor& tensor, ValueId value, Tier tier, std::uint64_t step);
  void enter_step(std::uint64_t step);
  DeviceWrite device_write(const adapter::Tensor& tensor) const;
  bool take_from_budget(Tier tier, std::uint64_t count, std::uint64_t step);
  void store(ValueId value, std::span<const RowSketch> sketches);

  TraceWriter& writer_;
  ValueTracker& values_;
  DeviceQueue& devices_;
  ParallelFor parallel_for_;
  std::uint64_t steps_left_;
  std::optional<std::uint64_t> step_;  // the latest that has rows
  std::array<std::uint64_t, kTiers> rows_left_{};
  bool is_cut_ = false;
  bool knows_weights_ = false;
  std::unordered_map<OpTypeId, std::uint32_t> traits_;
  std::unordered_map<std::uint64_t, std::uint64_t> kept_;  // how many rows, by the memory that they show
  std::unordered_map<const void*, DeviceWrite> device_writes_;
  std::vector<RowSketch> sketches_;
};

}  // namespace opscope
