#pragma once

#include <span>
#include <vector>

#include "opscope/adapter.h"

namespace opscope::torch_adapter {

// One call of compiled code, in the core's terms. It holds no tensor, so that the code can free its inputs early.
class RegionCall {
 public:
  // Both results point into this object.
  adapter::OpStart start(const adapter::Region& region);
  adapter::OpEnd end(std::span<void* const> results, bool threw);

 private:
  std::vector<adapter::Tensor> inputs_;
  std::vector<adapter::Tensor> outputs_;
  std::vector<void*> passed_storages_;  // sorted
};

}  // namespace opscope::torch_adapter
