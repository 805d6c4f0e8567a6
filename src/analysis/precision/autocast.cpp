#include "analysis/precision/autocast.h"

#include <algorithm>

#include "base/selection.h"

namespace opscope {

AutocastRule autocast_rule(std::string_view qualified_name) {
  const std::string_view name = short_op_name(qualified_name);
  const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, name) != 0;
  };
  const auto mentions = [&](std::initializer_list<std::string_view> parts) {
    return std::ranges::any_of(parts, [&](std::string_view part) { return name.find(part) != std::string_view::npos; });
  };
  if (is_one_of({"mm", "bmm", "mv", "addmm", "addmv", "addr", "addbmm", "baddbmm", "_prelu_kernel"}) ||
      mentions({"convolution", "scaled_dot_product", "rnn_layer"})) {
    return AutocastRule::kNarrows;
  }
  if (is_one_of({"acos",      "asin",          "cosh",        "sinh",       "tan",
                 "erfinv",    "exp",           "expm1",       "log",        "log2",
                 "log10",     "log1p",         "pow",         "reciprocal", "rsqrt",
                 "softplus",  "sum",           "prod",        "cumsum",     "cumprod",
                 "logsumexp", "renorm",        "norm",        "dist",       "linalg_vector_norm",
                 "_softmax",  "_safe_softmax", "_log_softmax"}) ||
      mentions({"layer_norm", "group_norm", "_loss", "cross_entropy", "_cdist", "_pdist", "upsample_"})) {
    return AutocastRule::kWidens;
  }
  return name.ends_with('_') || mentions({"batch_norm"}) ? AutocastRule::kFollowsFirst : AutocastRule::kPromotes;
}

}  // namespace opscope
