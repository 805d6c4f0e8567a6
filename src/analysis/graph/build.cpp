#include "analysis/graph/build.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/graph/draft.h"
#include "analysis/nonfinite/damage.h"
#include "base/error.h"
#include "base/numbers.h"

namespace opscope {
namespace {

std::uint64_t step_of(const Damage& damage) { return damage.culprit.op != nullptr ? damage.culprit.step : damage.step; }

std::uint64_t choose_step(const Trace& trace, const GraphRequest& request, const std::vector<Damage>& damage,
                          const std::vector<Finding>& flow) {
  if (request.stretch) return request.stretch->second.step;
  if (request.step) return *request.step;
  if (const OpId id = parse_number<OpId>(request.around).value_or(0); id != 0) {
    if (const Op* op = trace.find_op(id)) return op->step;
    throw Error(fmt::format("rank {} has no op {}; `opscope show` lists their ids", trace.rank, id));
  }
  if (!damage.empty()) return step_of(damage.front());
  if (!flow.empty()) return flow.front().op.step;
  if (!trace.nodes.empty()) return trace.nodes.front().step;
  return trace.ops.empty() ? 0 : trace.ops.front().step;
}

GraphFindings findings_of(const Lineage& lineage, const std::vector<Damage>& all, std::uint64_t step) {
  auto damage = std::ranges::find(all, step, step_of);
  if (damage == all.end()) damage = std::ranges::find(all, step, &Damage::step);
  if (damage == all.end()) return {};
  GraphFindings findings{damage->culprit.value, damage->culprit.op,
                         damage->culprit.nonfinite_kind == NonFiniteKind::kNan};
  NonFiniteKind nonfinite_kind = damage->nonfinite_kind;
  for (const Value* value = damage->value; value != nullptr && value != findings.born;) {
    findings.path.push_back(value);
    const Link& link = *lineage.link(*value, nonfinite_kind);
    value = link.previous;
    nonfinite_kind = link.previous_kind;
  }
  findings.path.push_back(findings.born);
  return findings;
}

template <class Record>
std::span<const Record> between(const std::vector<Record>& records, std::uint64_t after, std::uint64_t last) {
  return {std::ranges::upper_bound(records, after, {}, &Record::id),
          std::ranges::upper_bound(records, std::max(after, last), {}, &Record::id)};
}

Graph draft_graph(const Trace& trace, const GraphRequest& request, std::uint64_t step, const GraphFindings& findings) {
  std::span<const Op> ops = ops_of_step(trace, step);
  std::span<const Node> nodes = std::ranges::equal_range(trace.nodes, step, {}, &Node::step);
  if (request.stretch) {
    const auto [start, end] = *request.stretch;
    ops = between(trace.ops, start.last_op, end.last_op);
    nodes = between(trace.nodes, start.last_node, end.last_node);
  }
  const bool shows_ops = request.view == GraphView::kJoined || request.view == GraphView::kForward;
  const Gradients gradients(trace, request.view == GraphView::kForward ? std::span<const Node>() : nodes);
  Graph graph = shows_ops ? forward_graph(trace, ops, gradients, request.stretch.has_value())
                          : backward_graph(trace, gradients, request.view);
  graph.view = request.view;
  graph.step = step;
  graph.has_gradients = !gradients.nodes().empty() && request.view != GraphView::kReference;
  mark_findings(graph, trace, gradients, findings);
  return graph;
}

std::string explain_emptiness(const Trace& trace, const GraphRequest& request, std::uint64_t step) {
  if (request.stretch)
    return request.view == GraphView::kForward ? "no op was recorded" : "no autograd node was recorded";
  if (trace.ops.empty()) return fmt::format("rank {} has no op of step {}", trace.rank, step);
  if (ops_of_step(trace, step).empty()) {
    return fmt::format("rank {} has no op of step {}; the nearest that it has are of step {}", trace.rank, step,
                       step < trace.ops.front().step
                           ? trace.ops.front().step
                           : (std::ranges::upper_bound(trace.ops, step, {}, &Op::step) - 1)->step);
  }
  return fmt::format("no {} pass was recorded in step {}",
                     request.view == GraphView::kBackward ? "backward" : "forward", step);
}

void add_notes(Graph& graph, const Trace& trace) {
  const auto is_op = [](const GraphNode& node) { return !node.is_source(); };
  const auto unplaced =
      std::ranges::count_if(graph.nodes, [&](const auto& node) { return is_op(node) && node.stack == 0; });
  if (unplaced != 0 && graph.view != GraphView::kForward && graph.view != GraphView::kJoined) {
    const auto ops = std::ranges::count_if(graph.nodes, is_op);
    graph.notes.push_back({.kind = WarningKind::kNodesWithoutStack,
                           .counts = {static_cast<std::uint64_t>(unplaced), static_cast<std::uint64_t>(ops)}});
  }
  const auto scale = std::ranges::find_if(
      trace.marks, [&](const Mark& mark) { return mark.kind == MarkKind::kLossScale && mark.step == graph.step; });
  const Value* const value = scale == trace.marks.end() ? nullptr : trace.find_value(scale->value);
  if (const auto digest = value == nullptr ? std::nullopt : trace.digest(*value); digest && graph.has_gradients) {
    graph.notes.push_back({.kind = WarningKind::kLossScaleIncluded, .number = digest->max});
  }
  if (!trace.filters().empty()) {
    graph.notes.push_back({.kind = WarningKind::kFiltered, .text = std::string(trace.filters())});
  }
}

}  // namespace

Graph build_graph(const Trace& trace, const GraphRequest& request) {
  const Lineage lineage(trace);
  const bool is_unfinished = request.stretch && request.view == GraphView::kForward;
  const auto damage = find_damage(lineage, {.progress = is_unfinished ? Progress::kRunning : Progress::kOver}).damage;
  auto [flow, suspicions, idle] = check_gradient_flow(trace, {});
  std::ranges::move(suspicions, std::back_inserter(flow));
  const std::uint64_t step = choose_step(trace, request, damage, flow);
  GraphFindings findings = findings_of(lineage, damage, step);
  findings.flow = std::move(flow);

  Graph graph = draft_graph(trace, request, step, findings);
  if (graph.nodes.empty()) throw Error(explain_emptiness(trace, request, step));
  if (request.block) narrow_to_block(graph, trace, *request.block);
  if (!request.modules.empty()) narrow_to_modules(graph, trace, request.modules);
  if (!request.around.empty()) narrow_around(graph, trace, request.around, request.radius);
  add_notes(graph, trace);
  group_by_module(graph, trace);
  if (request.folds) fold_repeats(graph);
  simplify(graph, request);
  return graph;
}

}  // namespace opscope
