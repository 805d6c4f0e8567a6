#include "analysis/compare_runs/compare_traces.h"

#include <algorithm>
#include <set>

#include "analysis/compare/align/alignment.h"
#include "analysis/compare/blame/ends.h"
#include "analysis/compare/blame/error_flow.h"
#include "analysis/compare/classify/saved_pairs.h"
#include "analysis/compare_runs/settings.h"

namespace opscope {
namespace {

constexpr std::size_t kMostFindings = 3;
constexpr std::size_t kMostHarmless = 5;

struct Overlap {
  std::uint64_t all = 0;
  std::uint64_t paired = 0;
};

// An optimizer's own ops are left out, since only their results are compared.
void add_overlap(const RunIndex& run, const StepIndex& step, Overlap& overlap) {
  for (const OpInstance& instance : run.instances_of(step)) {
    if (run.meaning(*instance.op).keeps_values() || instance.in_optimizer) continue;
    ++overlap.all;
    overlap.paired += instance.partner != kNoInstance ? 1 : 0;
  }
}

// After the first, nothing can be told from its consequences, except a setting that differs.
void add_findings(const RunIndex& reference, const RunIndex& candidate, const ErrorFlow& flow, SavedPairs& saved,
                  Comparison& result) {
  std::set<FrameId> lines;
  const auto is_new_line = [&](const Suspect& suspect) {
    return lines.insert(line_of(candidate.trace(), *suspect.instance.op)).second;
  };
  for (const Suspect& suspect : flow.suspects()) {
    const bool is_wanted = result.findings.empty() || (suspect.is_setting && result.findings.size() < kMostFindings &&
                                                       suspect.instance.op->step == result.findings.front().op.step);
    if (suspect.is_confirmed && is_wanted && is_new_line(suspect))
      saved.add_to(result.findings.emplace_back(make_finding(reference, candidate, suspect)).as<Divergence>(), suspect);
  }
  for (const Suspect& suspect : flow.suspects()) {
    if (suspect.is_confirmed || result.harmless.size() == kMostHarmless) break;
    if (is_new_line(suspect)) result.harmless.push_back(make_finding(reference, candidate, suspect));
  }
}

void add_warnings(const Trace& trace, WarningKind if_filtered, Comparison& result) {
  merge_into(result.warnings, reader_warnings(trace.warnings));
  if (trace.skips_steps() || trace.skips_ops())
    result.warnings.push_back({.kind = if_filtered, .text = std::string(trace.filters())});
}

bool has_statistics(const Trace& trace) {
  const auto is_computed = [](const Value& value) { return value.origin == Origin::kComputed; };
  const auto digested = std::ranges::count_if(
      trace.values, [&](const Value& value) { return is_computed(value) && value.digest.is_known(); });
  return 2 * digested > std::ranges::count_if(trace.values, is_computed);
}

void finish_rows(const RunIndex& reference, const Comparison& result, std::vector<TensorRow>& rows) {
  for (TensorRow& row : rows) {
    row.is_finding = std::ranges::any_of(result.findings,
                                         [&](const Finding& finding) { return finding.op.id == row.candidate.op->id; });
  }
  std::vector<const Value*> outputs;
  for (const OpInstance& instance : reference.instances()) {
    reference.outputs(instance, outputs);
    for (const Value* output : instance.partner == kNoInstance ? outputs : std::vector<const Value*>{})
      rows.push_back({.reference = {instance.op, output}});
  }
}

}  // namespace

Comparison compare_traces(const std::shared_ptr<const Trace>& reference_trace,
                          const std::shared_ptr<const Trace>& candidate_trace, const std::string& name,
                          const CompareOptions& options) {
  RunIndex reference(*reference_trace);
  RunIndex candidate(*candidate_trace);
  align(reference, candidate);

  Comparison result;
  result.is_damaged = !reference_trace->warnings.empty() || !candidate_trace->warnings.empty();
  add_warnings(*reference_trace, WarningKind::kReferenceFiltered, result);
  add_warnings(*candidate_trace, WarningKind::kCandidateFiltered, result);
  result.settings = differing_settings(*reference_trace, *candidate_trace);
  std::vector<TensorRow> rows;
  ErrorFlow flow(reference, candidate, options, result, options.keeps_rows() ? &rows : nullptr);
  std::vector<std::uint64_t> later_steps;
  Overlap theirs;
  Overlap ours;
  for (const auto& [number, step] : candidate.steps()) {
    const auto other = reference.steps().find(number);
    if (other == reference.steps().end()) continue;
    ++result.steps;
    result.micro_batches_differ |=
        step.is_finished && other->second.is_finished && step.losses.size() != other->second.losses.size();
    add_overlap(reference, other->second, theirs);
    add_overlap(candidate, step, ours);
    // After a finding, steps would only show its consequences.
    if (std::ranges::any_of(flow.suspects(), &Suspect::is_confirmed)) {
      later_steps.push_back(number);
    } else {
      flow.follow_step(number, other->second, step);
    }
  }
  result.reference_ops = theirs.all;
  result.candidate_ops = ours.all;
  result.paired_ops = ours.paired;
  if (result.steps != std::max(reference.steps().size(), candidate.steps().size())) {
    result.warnings.push_back({.kind = WarningKind::kStepsDiffer,
                               .counts = {reference.steps().size(), candidate.steps().size(), result.steps}});
  }
  compare_ends(reference, candidate, options, result);
  SavedPairs saved(reference, candidate, options, result.warnings);
  result.saved_pairs = saved.all();
  add_findings(reference, candidate, flow, saved, result);

  const bool is_measurable = has_statistics(*reference_trace) && has_statistics(*candidate_trace);
  if (!is_measurable) result.warnings.push_back({WarningKind::kFewStatistics});
  const bool is_covered =
      4 * ours.paired > 3 * std::max(theirs.all, ours.all) || (flow.share_of_gradients() > 0.9 && !flow.starts_apart());
  const bool is_same = !flow.any_bit_differs() && ours.paired == ours.all && ours.paired == theirs.all;
  result.verdict = !result.findings.empty()        ? Verdict::kDiverges
                   : !is_covered || !is_measurable ? Verdict::kInconclusive
                   : is_same                       ? Verdict::kIdentical
                                                   : Verdict::kWithinRounding;
  if (!options.keeps_rows()) return result;

  // The flow writes to `result`, and asking for rows must not change what the comparison says.
  Comparison judged = result;
  for (const std::uint64_t step : later_steps)
    flow.follow_step(step, reference.steps().at(step), candidate.steps().at(step));
  saved.add_to(rows);
  finish_rows(reference, judged, rows);
  judged.ranks.push_back({name, reference_trace, candidate_trace, std::move(rows)});
  return judged;
}

void merge_into(Comparison& whole, Comparison part) {
  whole.verdict = std::max(whole.verdict, part.verdict);
  whole.is_damaged |= part.is_damaged;
  merge_into(whole.ends, std::move(part.ends));
  std::ranges::move(part.findings, std::back_inserter(whole.findings));
  std::ranges::stable_sort(whole.findings, {},
                           [](const Finding& finding) { return std::pair(finding.op.step, finding.op.id); });
  whole.findings.resize(std::min(whole.findings.size(), kMostFindings));
  if (whole.harmless.empty()) whole.harmless = std::move(part.harmless);
  if (whole.settings.empty()) whole.settings = std::move(part.settings);
  std::ranges::move(part.saved_pairs, std::back_inserter(whole.saved_pairs));
  std::ranges::move(part.ranks, std::back_inserter(whole.ranks));
  merge_into(whole.warnings, part.warnings);
  for (const double scale : part.loss_scales) {
    if (std::ranges::count(whole.loss_scales, scale) == 0) whole.loss_scales.push_back(scale);
  }
  whole.micro_batches_differ |= part.micro_batches_differ;
  whole.steps = std::max(whole.steps, part.steps);
  whole.reference_ops += part.reference_ops;
  whole.candidate_ops += part.candidate_ops;
  whole.paired_ops += part.paired_ops;
  if (part.largest && (!whole.largest || part.largest->error > whole.largest->error)) whole.largest = part.largest;
}

}  // namespace opscope
