#include "analysis/compare/op_traits.h"

#include <algorithm>

#include "analysis/nonfinite/op_rules.h"

namespace opscope {

OpTraits traits_for(std::string_view qualified_name) {
  const OpRules rules = rules_for(qualified_name);
  const std::string_view name = rules.name == "linalg_vector_norm" ? "norm" : rules.name;
  // Nothing is known of what a library's op does to an error.
  if (!rules.is_built_in)
    return {.name = name, .amplifies = !rules.is_compiled, .sends = qualified_name.starts_with("c10d::send")};
  const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, name) != 0;
  };
  const auto mentions = [&](std::initializer_list<std::string_view> parts) {
    return std::ranges::any_of(parts, [&](std::string_view part) { return name.find(part) != std::string_view::npos; });
  };
  OpTraits traits{
      .name = name, .has_items = rules.pairs_items, .is_softmax = rules.is_softmax, .reads_number = rules.reads_number};
  traits.is_cast = is_one_of({"_to_copy", "clone"});
  traits.is_sum = is_one_of({"add", "sub", "rsub"});
  if (is_one_of({"addmm", "addmv", "baddbmm"})) traits.bias_input = 0;
  if (is_one_of({"convolution", "native_layer_norm", "native_batch_norm", "native_group_norm"})) traits.bias_input = 2;
  traits.is_total = is_one_of({"sum", "mean", "nansum"});
  traits.is_commutative = is_one_of({"add", "mul", "maximum", "minimum"});
  traits.may_cancel =
      is_one_of({"mm", "bmm", "addmm", "baddbmm", "mv", "addmv", "dot", "sum", "mean", "nansum", "trace"}) ||
      mentions({"convolution", "_loss"});
  traits.is_discontinuous = is_one_of({"sign", "sgn", "round", "floor", "ceil", "trunc", "frac", "remainder", "fmod",
                                       "floor_divide", "heaviside", "threshold", "hardshrink", "histc"}) ||
                            mentions({"quantize", "svd", "eig", "linalg_qr"});
  traits.scatters = is_one_of({"index_add", "scatter_add", "embedding_dense_backward", "index_put", "_index_put_impl"});
  traits.amplifies = traits.is_softmax || traits.is_discontinuous || traits.scatters ||
                     is_one_of({"exp", "sin", "cos", "tan", "log", "var", "var_mean", "std", "cumsum", "cumprod"}) ||
                     mentions({"_backward", "rnn", "lstm", "linalg_", "batch_norm", "convolution"});
  return traits;
}

}  // namespace opscope
