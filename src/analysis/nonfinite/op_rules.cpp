#include "analysis/nonfinite/op_rules.h"

#include <algorithm>

#include "base/selection.h"

namespace opscope {
namespace {

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

bool mentions(std::string_view name, std::string_view part) { return name.find(part) != std::string_view::npos; }

Singularity singularity_of(std::string_view name) {
  if (is_one_of(name, {"div", "true_divide", "floor_divide", "remainder", "fmod", "reciprocal", "addcdiv"})) {
    return Singularity::kDivision;
  }
  if (is_one_of(name, {"log", "log2", "log10", "xlogy", "lgamma", "digamma"})) return Singularity::kLogarithm;
  if (name == "log1p") return Singularity::kLogOnePlus;
  if (name == "sqrt") return Singularity::kRoot;
  if (name == "rsqrt") return Singularity::kInverseRoot;
  if (name == "pow") return Singularity::kPower;
  if (is_one_of(name, {"acos", "asin", "atanh", "erfinv", "logit", "acosh"})) return Singularity::kUnitInterval;
  return Singularity::kNone;
}

}  // namespace

OpRules rules_for(std::string_view qualified_name) {
  std::string_view name = short_op_name(qualified_name);
  const bool is_of_library = mentions(qualified_name, "::") && !qualified_name.starts_with("aten::");
  if (is_of_library) return {.name = name, .is_built_in = false, .is_compiled = qualified_name == "compiled::region"};
  OpRules rules;
  rules.pairs_items = mentions(name, "_foreach_") || name.starts_with("_fused_");
  if (name.starts_with("_foreach_")) name.remove_prefix(std::string_view("_foreach_").size());
  if (name.ends_with('_')) name.remove_suffix(1);
  rules.name = name;

  rules.singularity = singularity_of(name);
  const bool is_copy = is_one_of(name, {"_to_copy", "copy", "clone"});
  rules.selects = is_one_of(name, {"where", "masked_fill", "masked_scatter", "index_put", "_index_put_impl"});
  rules.writes_constant = is_one_of(name, {"fill", "full", "full_like", "new_full", "scalar_tensor", "masked_fill",
                                           "index_fill", "scatter", "constant_pad_nd", "where", "threshold"});
  rules.is_elementwise = is_copy || rules.singularity != Singularity::kNone ||
                         is_one_of(name, {"add", "sub", "rsub", "mul", "exp", "exp2", "expm1", "sinh", "cosh"});
  rules.is_exponential = is_one_of(name, {"exp", "exp2", "expm1"}) || qualified_name == "aten::pow.Scalar";
  rules.keeps_inf_sign = is_copy || rules.selects || rules.writes_constant || rules.is_exponential ||
                         is_one_of(name, {"add", "log", "log2", "log10", "log1p", "cat", "stack", "sum", "mean", "max",
                                          "amax", "maximum", "logsumexp", "triu", "tril", "index", "gather"});
  rules.is_softmax =
      mentions(name, "softmax") || mentions(name, "attention") || mentions(name, "transformer") || name == "logsumexp";
  rules.reads_number = name == "_local_scalar_dense";
  rules.is_linear = is_copy || is_one_of(name, {"mul", "div", "add", "sub", "rsub", "neg", "sum", "mean", "ldexp"});
  return rules;
}

}  // namespace opscope
