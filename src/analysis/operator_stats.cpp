#include "analysis/operator_stats.h"

#include <algorithm>
#include <vector>

#include "trace/trace.h"

namespace opscope {

void OperatorStats::add(std::string_view op, std::span<const DType> dtypes) {
  constexpr DType kColumns[] = {DType::kFloat16, DType::kBFloat16, DType::kFloat32};
  const auto floating = std::ranges::find_if(dtypes, is_floating);
  const auto* const column = std::ranges::find(kColumns, floating == dtypes.end() ? DType::kOther : *floating);
  const std::string_view name = listed_op_name(op);
  auto entry = calls_.find(name);
  if (entry == calls_.end()) entry = calls_.emplace(name, Calls{}).first;
  ++entry->second[static_cast<std::size_t>(column - std::begin(kColumns))];
}

void OperatorStats::add(const Trace& trace, const Op& op) {
  std::vector<DType> dtypes;
  for (const auto ports : {op.outputs, op.inputs}) {
    for (const Port& port : ports) {
      if (const Value* value = trace.find_value(port.value)) dtypes.push_back(trace.layout(*value).dtype);
    }
  }
  add(trace.name(op), dtypes);
}

}  // namespace opscope
