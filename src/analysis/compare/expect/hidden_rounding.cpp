#include "analysis/compare/expect/hidden_rounding.h"

#include <algorithm>

#include "analysis/compare/expect/tolerances.h"

namespace opscope {

double hidden_rounding(const Trace& trace, Tf32 allowed) {
  const auto is_exposed = [&](const Layout& layout) {
    return layout.dtype == DType::kFloat32 && trace.text(layout.device) != "cpu";
  };
  const auto may_use_it = [&](const Op& op) {
    const OpMeaning& meaning = trace.meaning(op);
    const bool is_cudnn = meaning.has(kHasCudnnKernel);
    const bool is_matmul = !is_cudnn && (meaning.autocast == AutocastRule::kNarrows || meaning.hides_ops());
    if (op.outputs.empty() || !((is_matmul && allowed.in_matmul) || (is_cudnn && allowed.in_cudnn))) return false;
    const Value* const result = trace.find_value(op.outputs.front().value);
    return result != nullptr && is_exposed(trace.layout(*result));
  };
  return std::ranges::any_of(trace.layouts, is_exposed) && std::ranges::any_of(trace.ops, may_use_it)
             ? rounding_of(DType::kFloat16)
             : 0;
}

}  // namespace opscope
