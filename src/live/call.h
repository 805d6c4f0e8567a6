#pragma once

#include <string>

#include "analysis/summary.h"
#include "opscope/adapter.h"

namespace opscope::live {

// An op or an autograd node while it runs.
struct Call {
  const OpPlace* site = nullptr;  // of this, only the stack and the module are set
  std::string_view name;
  std::string_view node;  // that the op runs in; empty for a node itself
  std::uint64_t step = 0;
  Phase phase = Phase::kForward;
};

inline TensorSummary describe(const adapter::Tensor& tensor, const adapter::OpType* type) {
  std::string slot = type != nullptr && tensor.slot < type->slot_count ? type->slots[tensor.slot] : "argument";
  if (tensor.item != 0) slot += "." + std::to_string(tensor.item - 1);
  return {.slot = std::move(slot),
          .dtype = tensor.dtype,
          .shape{tensor.shape, tensor.shape + tensor.rank},
          .device = tensor.device,
          .special = tensor.special,
          .access = tensor.access};
}

}  // namespace opscope::live
