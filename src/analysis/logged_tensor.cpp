#include "analysis/logged_tensor.h"

#include <algorithm>
#include <cmath>

namespace opscope {

double LoggedTensor::magnitude() const {
  return std::max(std::isfinite(min) ? std::abs(min) : 0, std::isfinite(max) ? std::abs(max) : 0);
}

std::vector<LoggedTensor> list_logged_tensors(const Trace& trace) {
  std::vector<LoggedTensor> tensors;
  tensors.reserve(trace.ops.size());
  for (const Op& op : trace.ops) {
    if (trace.kind(op) == OpKind::kView || trace.kind(op) == OpKind::kAllocate) continue;
    for (const Port& port : op.outputs) {
      const Value* const value = trace.find_value(port.value);
      const auto digest = value == nullptr ? std::nullopt : trace.digest(*value);
      if (!digest) continue;
      tensors.push_back({&op, value, trace.layout(*value).dtype, digest->nan != 0, digest->pos_inf != 0,
                         digest->neg_inf != 0, digest->count, digest->zero, digest->min, digest->max, digest->mean,
                         digest->rms});
    }
  }
  const auto step_of = [](const LoggedTensor& tensor) { return tensor.op->step; };
  if (!std::ranges::is_sorted(tensors, {}, step_of)) std::ranges::stable_sort(tensors, {}, step_of);
  return tensors;
}

}  // namespace opscope
