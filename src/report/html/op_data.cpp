#include <fmt/core.h>

#include <algorithm>

#include "base/selection.h"
#include "report/html/op_choice.h"
#include "report/html/sections.h"
#include "report/op_text.h"
#include "report/text.h"
#include "trace/trace.h"

namespace opscope::html {
namespace {

constexpr std::size_t kMostPorts = 8;
constexpr std::size_t kMostKinds = 500;

bool has_nonfinite(const TensorSummary& tensor) { return tensor.digest && tensor.digest->nonfinite() != 0; }

// Pairs of slot and tensor. A _foreach_ op has hundreds, and those with a NaN or Inf matter most.
Json port_list(std::vector<TensorSummary> tensors, Pools& pools) {
  if (tensors.size() > kMostPorts) {
    std::ranges::stable_partition(tensors, has_nonfinite);
    tensors.resize(kMostPorts);
  }
  Json list = Json::array();
  for (const TensorSummary& tensor : tensors) list.push_back({pools.text(tensor.slot), pools.tensor(tensor)});
  return list;
}

std::size_t ports_left_out(const Op& op) {
  return std::max(op.inputs.size(), kMostPorts) + std::max(op.outputs.size(), kMostPorts) - 2 * kMostPorts;
}

// For each op, its output with the largest error.
std::unordered_map<const Op*, const TensorError*> worst_rows(const ProcessView& view, std::span<const Op* const> ops) {
  std::unordered_map<const Op*, const TensorError*> worst;
  for (const TensorError& row : view.errors) {
    const Op* const op = view.trace->find_op(row.op);
    if (!std::ranges::binary_search(ops, op)) continue;
    const TensorError*& known = worst[op];
    if (known == nullptr || row.error > known->error) known = &row;
  }
  return worst;
}

Json op_row(const Trace& trace, const Op& op, const TensorError* compared, Pools& pools) {
  const OpSummary summary = summarize(trace, op);
  Json row = Json::array({op.id, op.step, pools.text(to_string(op.phase)), pools.text(short_op_name(summary.name)),
                          pools.text(call_text(summary)), pools.text(summary.node), pools.text(summary.module),
                          pools.stack(summary.stack), pools.frame(summary.line()), op.duration_ns,
                          port_list(summary.inputs, pools), port_list(summary.outputs, pools), ports_left_out(op)});
  if (compared != nullptr) row.insert(row.end(), {brief(compared->error), brief(compared->expected)});
  return row;
}

// Over the whole trace, the slowest first.
Json totals(const Trace& trace, Pools& pools) {
  struct Total {
    std::string_view name;
    std::uint64_t calls = 0;
    std::uint64_t time_ns = 0;
  };
  std::unordered_map<std::string_view, Total> by_name;
  for (const Op& op : trace.ops) {
    const std::string_view name = short_op_name(trace.name(op));
    Total& total = by_name[name];
    total = {name, total.calls + 1, total.time_ns + op.duration_ns};
  }
  std::vector<Total> all;
  all.reserve(by_name.size());
  for (const auto& [name, total] : by_name) all.push_back(total);
  std::ranges::sort(all, std::greater(), [](const Total& total) { return std::pair(total.time_ns, total.name); });
  all.resize(std::min(all.size(), kMostKinds));
  Json rows = Json::array();
  for (const Total& total : all) rows.push_back({pools.text(total.name), total.calls, total.time_ns});
  return packed({"@name", "calls", "time_ns"}, std::move(rows));
}

}  // namespace

Json op_data(const ProcessView& view, const SizeBudget& budget, Pools& pools) {
  const Trace& trace = *view.trace;
  const std::vector<const Op*> ops = choose_ops(view, budget.ops);
  auto compared = worst_rows(view, ops);
  Json rows = Json::array();
  for (const Op* op : ops) rows.push_back(op_row(trace, *op, compared[op], pools));
  Json data{{"list", packed({"id", "step", "@phase", "@name", "@call", "@node", "@module", "stack", "line", "time_ns",
                             "inputs", "outputs", "ports_left_out", "error", "expected"},
                            std::move(rows))},
            {"blamed", view.blamed},
            {"totals", totals(trace, pools)}};
  if (ops.size() < view.recorded_ops) {
    data["note"] = fmt::format(
        "This page holds {} of {}: those in and around step {}, the slowest, and the first with a NaN or Inf.{} "
        "`opscope show` lists all, and `opscope report --step N` looks at another step.",
        with_commas(ops.size()), counted(view.recorded_ops, "op"), view.step,
        trace.excerpt.empty() ? ""
                              : fmt::format(" The recording is large, so these and the totals are taken from {}.",
                                            counted(trace.ops.size(), "op")));
  }
  return data;
}

}  // namespace opscope::html
