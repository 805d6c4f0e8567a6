#include "analysis/process_view/process_view.h"

#include <algorithm>

#include "analysis/diagnose/overview.h"
#include "analysis/graph/build.h"
#include "analysis/memory/memory.h"
#include "analysis/vitals.h"
#include "base/error.h"

namespace opscope {
namespace {

// The summaries have the steps whose ops were never recorded, or were deleted for room.
std::vector<StepSummary> step_series(const Trace& trace, std::vector<std::string>& warnings) {
  if (trace.is_dump()) return {};
  auto [steps, damage] = read_summaries(trace.folder);
  if (!damage.empty()) warnings.push_back(std::move(damage));
  return std::move(steps);
}

ProcessVitals noted_vitals(const Trace& trace, std::vector<std::string>& warnings) {
  ProcessVitals process = vitals_of(trace);
  if (!process.damage.empty()) warnings.push_back(process.damage);
  return process;
}

// That of the first finding on any rank, so that all ranks show the same; or else the first that trains.
std::uint64_t step_to_show(const Trace& trace, std::span<const Finding> findings) {
  if (!findings.empty() && std::ranges::binary_search(trace.ops, findings.front().op.step, {}, &Op::step)) {
    return findings.front().op.step;
  }
  if (!trace.nodes.empty()) return trace.nodes.front().step;
  return trace.ops.empty() ? 0 : trace.ops.front().step;
}

// Every op if there is room, since a folded layer has the statistics of its first copy alone.
Graph graph_that_fits(const Trace& trace, std::uint64_t step, std::size_t most_nodes) {
  if (trace.is_dump()) throw Error("a dump does not say which op fed which");
  Graph graph = build_graph(trace, {.step = step, .detail = GraphDetail::kOps, .folds = false});
  if (graph.nodes.size() <= most_nodes) return graph;
  graph = build_graph(trace, {.step = step, .detail = GraphDetail::kOps});
  if (graph.nodes.size() > most_nodes) graph = build_graph(trace, {.step = step});
  graph.notes.push_back({WarningKind::kFoldedForRoom});
  return graph;
}

// The graph marks only what `diagnose` finds in this process. A backward op is drawn as its forward op.
void mark_blamed(Graph& graph, const Trace& trace, const Finding& finding) {
  const Op* const op = trace.find_op(finding.op.id);
  if (op == nullptr) return;
  for (GraphNode& node : graph.nodes) {
    const bool is_blamed = !node.is_source() && (node.op_id == op->id || (op->node != 0 && node.node_id == op->node));
    if (!is_blamed || node.mark == NodeMark::kCulprit) continue;
    node.mark = NodeMark::kCulprit;
    node.remark = {.kind = Remark::kFinding, .finding = std::make_shared<const Finding>(finding)};
  }
}

Trace read_shown_steps(const Survey& survey, const ViewRequest& request) {
  std::vector<std::uint64_t> steps;
  steps.reserve(request.findings.size() + 1);
  if (request.step) steps.push_back(*request.step);
  for (const Finding& finding : request.findings) steps.push_back(finding.op.step);
  return read_overview(survey, request.findings, steps);
}

void add_reference(ProcessView& view, const RunPart& counterpart) {
  // The comparison has read its steps already.
  view.reference = std::make_shared<const Trace>(counterpart.read({.steps = {0, 0}}));
  view.reference_steps = step_series(*view.reference, view.damage);
  view.reference_vitals = noted_vitals(*view.reference, view.damage);
}

}  // namespace

ProcessView view_process(const ViewRequest& request) {
  const auto survey = survey_if_large(*request.part, {}, request.read_limit);
  ProcessView view{.name = request.part->name};
  // First, so that its steps are not in memory together with the others.
  if (survey) view.memory = analyze_memory(*survey);
  view.trace = std::make_shared<const Trace>(survey ? read_shown_steps(*survey, request)
                                                    : request.part->read({.with_memory = true}));
  view.recorded_ops = survey ? survey->op_count() : view.trace->ops.size();
  const Trace& trace = *view.trace;
  view.step = request.step.value_or(step_to_show(trace, request.findings));
  view.errors = request.errors;
  view.steps = step_series(trace, view.damage);
  view.vitals = noted_vitals(trace, view.damage);
  if (!survey) view.memory = analyze_memory(trace);
  for (DeviceMemory& device : view.memory.devices) device.process = view.name;
  try {
    view.graph = graph_that_fits(trace, view.step, request.most_nodes);
  } catch (const Error& error) {
    view.why_no_graph = error.what();
  }
  for (const Finding& finding : request.findings) {
    if (finding.op.rank != request.part->rank || finding.op.id == 0) continue;
    view.blamed.push_back(finding.op.id);
    if (view.graph) mark_blamed(*view.graph, trace, finding);
  }
  if (request.counterpart != nullptr) add_reference(view, *request.counterpart);
  return view;
}

}  // namespace opscope
