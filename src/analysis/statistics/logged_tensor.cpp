#include "analysis/statistics/logged_tensor.h"

#include <algorithm>
#include <cmath>

#include "base/selection.h"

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

std::string plain_op_name(std::string_view name) {
  name = short_op_name(name);
  while (name.starts_with('_')) name.remove_prefix(1);
  while (name.ends_with('_')) name.remove_suffix(1);
  return std::string(name);
}

bool is_scaler_op(std::string_view name) {
  return std::ranges::any_of(std::initializer_list<std::string_view>{"unscale", "update_loss_scaling", "update_scale"},
                             [&](std::string_view part) { return name.find(part) != std::string_view::npos; });
}

}  // namespace opscope
