#pragma once

#include <span>
#include <string>
#include <vector>

#include "opscope/adapter.h"

namespace opscope {

// The same arguments give the same object, which lasts for good.
const adapter::OpType& intern_op_type(const std::string& name, OpKind kind, const std::vector<std::string>& slots);

// A call of compiled code or a kernel's launch, which the program's hooks report and which is recorded as one op.
// Tensors are the framework's handles. None is held, so that compiled code can free its inputs early.
class OpaqueCall {
 public:
  struct Argument {
    void* tensor = nullptr;
    std::uint16_t slot = 0;
    std::uint32_t item = 0;
  };

  // Each returns whether it is being recorded. Then end() is due, and no op of this thread is reported until that.
  bool begin_region(std::span<void* const> inputs, std::span<void* const> mutated, bool is_training_forward,
                    bool is_backward);
  bool begin_kernel(const adapter::OpType& type, std::span<const Argument> tensors,
                    std::span<const adapter::Scalar> scalars);

  void end(std::span<void* const> results, bool threw);

 private:
  bool pause(adapter::OpStart& start);
  void add(std::vector<adapter::Tensor>& tensors, Argument argument, Access access) const;
  void report_start(adapter::OpStart& start) const;

  const adapter::Framework* framework_ = nullptr;  // the end is due even if the recording has ended since
  std::vector<adapter::Tensor> inputs_;
  std::vector<adapter::Tensor> outputs_;
  std::vector<void*> passed_storages_;  // sorted
};

}  // namespace opscope
