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
};

// Keeps the inputs and outputs of chosen ops whole. A failure ends the saving, and not the recording. Not thread-safe.
class TensorSaver {
 public:
  TensorSaver(const SaveRequest& request, std::uint64_t max_bytes, TraceWriter& writer, const Symbols& symbols);

  bool is_on() const { return !patterns_.empty(); }

  // Inputs are copied before the op can overwrite them.
  void begin_op(OpenOp& op, const adapter::OpType& type);
  void end_op(OpenOp& op, const adapter::OpEnd& end);

  void finish();

 private:
  bool is_wanted(const Op& op, const adapter::OpType& type);
  void keep(OpenOp& op, std::string_view prefix, const adapter::Tensor& tensor);
  void tell(const std::string& message);

  std::vector<OpPattern> patterns_;
  const SaveRequest& request_;
  const std::uint64_t max_bytes_;
  TraceWriter& writer_;
  const Symbols& symbols_;
  std::map<std::tuple<OpTypeId, StackId, ModuleId>, bool> wanted_;
  std::uint64_t bytes_ = 0;
  bool has_saved_ = false;
};

}  // namespace opscope
