#include "analysis/layers/routed_experts.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace opscope {
namespace {

// An op that turns a token's scores into the indices of a few of them.
struct Routing {
  OpId op = 0;
  double experts = 0;
  double top_k = 0;
};

std::vector<Routing> routings_in(const Trace& trace, const PassPart& part, double tokens) {
  std::vector<Routing> routings;
  for (const Op* const op : part.ops) {
    const std::vector<const Value*> scores = values_read(trace, *op);
    if (scores.size() != 1 || !is_floating(trace, *scores[0])) continue;
    const double experts = elements_of(trace, *scores[0]) / tokens;
    for (const Value* const indices : values_made(trace, *op)) {
      const double top_k = elements_of(trace, *indices) / tokens;
      if (trace.layout(*indices).dtype == DType::kInt64 && top_k >= 1 && top_k < experts)
        routings.push_back({op->id, experts, top_k});
    }
  }
  return routings;
}

// In one stack of matrices, or one by one.
std::vector<MatrixUse> routed_by(const Routing& routing, const std::vector<MatrixUse>& products, double tokens) {
  const auto is_later = [&](const MatrixUse& use) { return use.op->id > routing.op; };
  const auto has_own_rows = [&](const MatrixUse& use) { return is_later(use) && use.rows != tokens; };
  const bool is_sparse = std::ranges::count_if(products, has_own_rows) > 1;
  std::vector<MatrixUse> routed;
  std::ranges::copy_if(products, std::back_inserter(routed), [&](const MatrixUse& use) {
    if (!is_later(use) || use.matrices > 1) return is_later(use) && use.matrices == routing.experts;
    const auto alike = static_cast<double>(std::ranges::count_if(products, [&](const MatrixUse& other) {
      return is_later(other) && other.inputs == use.inputs && other.outputs == use.outputs;
    }));
    return is_sparse ? use.rows != tokens && alike > 1 : alike >= routing.experts;
  });
  return routed;
}

// Those that the products read, and the stacks of biases that are read beside them.
double parameters_of_experts(const Trace& trace, const PassPart& part, const ParameterSizes& sizes,
                             const std::vector<MatrixUse>& routed, const Routing& routing) {
  std::set<std::string> names;
  std::set<OpId> ops;
  for (const MatrixUse& use : routed) {
    names.insert(use.parameter);
    ops.insert(use.op->id);
  }
  for (const Op* const op : part.ops) {
    for (const Value* const value : op->id > routing.op ? values_read(trace, *op) : std::vector<const Value*>()) {
      const auto shape = trace.layout(*value).shape;
      if (ops.contains(op->id) || (shape.size() > 1 && static_cast<double>(shape[0]) == routing.experts))
        names.insert(parameter_name(trace, *value));
    }
  }
  double total = 0;
  for (const std::string& name : names) total += sizes.contains(name) ? sizes.at(name) : 0;
  return total;
}

}  // namespace

std::vector<MatrixUse> take_routed_experts(const Trace& trace, const PassPart& part, const ParameterSizes& sizes,
                                           LayerWork& work) {
  if (work.products.empty() || work.products.front().rows == 0) return {};
  const double tokens = work.products.front().rows;
  const std::vector<Routing> routings = routings_in(trace, part, tokens);
  Routing routing;
  std::vector<MatrixUse> routed;
  std::ranges::copy_if(work.products, std::back_inserter(routed), &MatrixUse::is_ragged);
  if (!routed.empty()) {
    routing = {routings.empty() ? routed.front().op->id - 1 : routings.back().op, routed.front().matrices,
               std::clamp(std::round(routed.front().rows / tokens), 1.0, routed.front().matrices)};
  }
  for (const Routing& each : routings | std::views::reverse) {
    if (!routed.empty()) break;
    routed = routed_by(routing = each, work.products, tokens);
  }
  if (routed.empty()) return {};

  double weights = 0;
  double multiplications = 0;
  for (const MatrixUse& use : routed) {
    weights += use.matrices * use.inputs * use.outputs;
    multiplications += use.rows * use.inputs * use.outputs;
  }
  // An expert that got no token has run no op.
  const bool is_stack = routed.front().matrices > 1;
  const bool runs_all_rows = multiplications == tokens * weights;
  const double each = is_stack || runs_all_rows ? weights / routing.experts : multiplications / tokens / routing.top_k;
  work.experts = {.count = routing.experts,
                  .top_k = routing.top_k,
                  .inputs = routed.front().inputs,
                  .width = routed.back().inputs,
                  .weights = each,
                  .parameters = std::max(parameters_of_experts(trace, part, sizes, routed, routing),
                                         is_stack ? 0 : each * routing.experts),
                  .runs_all_rows = runs_all_rows};
  std::erase_if(work.products,
                [&](const MatrixUse& use) { return std::ranges::count(routed, use.op, &MatrixUse::op) > 0; });
  return routed;
}

}  // namespace opscope
