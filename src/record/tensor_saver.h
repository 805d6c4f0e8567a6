#pragma once

#include <map>
#include <tuple>

#include "base/op_pattern.h"
#include "record/symbols.h"
#include "record/thread_state.h"

namespace opscope {

struct SaveRequest {
  std::vector<std::string> patterns;
  StepRange steps;
  bool births = false;  // also any op that makes a NaN or Inf, wherever its tensors are
};

enum class Mishap : std::uint8_t {
  kNone,
  kInfPassedOn,  // which may be a mask that has just done harm
  kBirth,        // of a NaN or Inf that no input had
};

// Keeps the inputs and outputs of chosen ops whole. A failure ends the saving, and not the recording. Not thread-safe.
class TensorSaver {
 public:
  TensorSaver(const SaveRequest& request, std::uint64_t max_bytes, TraceWriter& writer, const Symbols& symbols,
              const adapter::Devices& devices);

  bool is_on() const { return !patterns_.empty() || saves_births_; }

  // Inputs are copied before the op can overwrite them.
  void begin_op(OpenOp& op, const adapter::OpType& type);
  void end_op(OpenOp& op, const adapter::OpEnd& end, Mishap mishap);

  void finish();

 private:
  bool is_wanted(const Op& op, const adapter::OpType& type);
  bool is_worth_saving(const OpenOp& op, Mishap mishap);
  void keep(OpenOp& op, std::size_t place, std::string_view prefix, const adapter::Tensor& tensor);
  void tell(const std::string& message);

  std::vector<OpPattern> patterns_;
  const SaveRequest& request_;
  const std::uint64_t max_bytes_;
  TraceWriter& writer_;
  const Symbols& symbols_;
  const adapter::Devices* devices_;  // null unless it may wait for them
  bool saves_births_;
  std::map<std::tuple<OpTypeId, StackId, Mishap>, int> mishaps_;
  std::map<std::tuple<OpTypeId, StackId, ModuleId>, bool> wanted_;
  std::uint64_t bytes_ = 0;
  bool has_saved_ = false;
};

}  // namespace opscope
