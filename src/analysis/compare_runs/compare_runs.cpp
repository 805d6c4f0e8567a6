#include "analysis/compare_runs/compare_runs.h"

#include <fmt/core.h>

#include <algorithm>
#include <future>
#include <map>
#include <utility>

#include "analysis/compare/blame/ends.h"
#include "analysis/compare/classify/layouts.h"
#include "analysis/compare_runs/compare_dumps.h"
#include "analysis/compare_runs/compare_process.h"
#include "analysis/compare_runs/verdict.h"
#include "analysis/vitals.h"
#include "base/error.h"
#include "trace/step_windows.h"

namespace opscope {
namespace {

struct PartPair {
  const RunPart* reference = nullptr;
  const RunPart* candidate = nullptr;

  bool is_whole() const { return reference != nullptr && candidate != nullptr; }
  const RunPart& either() const { return candidate != nullptr ? *candidate : *reference; }
};

// The k-th process of a rank goes with the k-th.
std::vector<PartPair> pair_by_rank(const std::vector<RunPart>& reference, const std::vector<RunPart>& candidate) {
  if (reference.size() == 1 && candidate.size() == 1) return {{reference.data(), candidate.data()}};
  std::map<std::pair<std::uint32_t, std::size_t>, PartPair> by_place;
  for (const auto& [parts, side] : {std::pair{&reference, &PartPair::reference}, {&candidate, &PartPair::candidate}}) {
    std::map<std::uint32_t, std::size_t> seen;
    for (const RunPart& part : *parts) by_place[{part.rank, seen[part.rank]++}].*side = &part;
  }
  std::vector<PartPair> pairs;
  pairs.reserve(by_place.size());
  for (const auto& [place, pair] : by_place) pairs.push_back(pair);
  return pairs;
}

std::shared_ptr<const Trace> read_part(const RunPart* part) {
  return std::make_shared<const Trace>(part != nullptr ? part->read({.with_edges = false}) : Trace{});
}

// A rank whose folder is missing does not make a run smaller.
std::uint64_t world_size(const ComparedRun& run) {
  return stated_world_size(run.path()).value_or(run.parts().size() == 1 ? 1 : run.parts().back().rank + 1);
}

// Of each rank, the first process that trains.
GatheredParameters gather_parameters(const std::vector<RunPart>& parts, const CompareOptions& options) {
  GatheredParameters gathered;
  for (const RunPart& part : parts) {
    if (gathered.ranks.contains(part.rank)) continue;
    StepWindows windows(part, {.with_edges = false}, options.window_bytes);
    for (StepRange steps{0, 0}; steps.end != StepRange::kOpenEnd;) {
      steps = {steps.end, windows.end_of_window(steps.end)};
      add_steps(gathered, *windows.read(steps), steps);
    }
  }
  return gathered;
}

struct GatheredRuns {
  GatheredParameters reference;
  GatheredParameters candidate;
};

// Reads the runs, unless `gathered` has all their ranks already.
std::optional<Comparison> compare_across_layouts(const std::vector<RunPart>& theirs, const std::vector<RunPart>& ours,
                                                 const CompareOptions& options, GatheredRuns& gathered) {
  if (gathered.reference.ranks.size() != theirs.size()) gathered.reference = gather_parameters(theirs, options);
  if (gathered.candidate.ranks.size() != ours.size()) gathered.candidate = gather_parameters(ours, options);
  if (gathered.reference.parameters.empty() || gathered.candidate.parameters.empty()) return std::nullopt;
  return compare_layouts(gathered.reference, gathered.candidate);
}

void add_drift(const GatheredRuns& gathered, Comparison& whole) {
  auto drift = find_drift(gathered.candidate);
  if (!drift) return;
  if (find_drift(gathered.reference)) {
    whole.warnings.push_back({.kind = WarningKind::kCommonReplicaDrift, .step = drift->op.step});
    return;
  }
  const auto later = std::ranges::find_if(whole.findings, [&](const Finding& finding) {
    return std::pair(finding.op.step, finding.op.phase) > std::pair(drift->op.step, drift->op.phase);
  });
  whole.findings.insert(later, std::move(*drift));
  whole.verdict = Verdict::kDiverges;
}

RankRows with_only_errors(const RankRows& rank) {
  RankRows errors{rank.name};
  for (const TensorRow& row : rank.rows) {
    if (row.error && row.candidate.op != nullptr)
      errors.errors.push_back({row.candidate.op->id, *row.error, row.expected, row.is_finding});
  }
  return errors;
}

Comparison compare_parts(const PartPair& pair, const CompareOptions& options, GatheredRuns* gathered) {
  if (pair.is_whole() && !pair.reference->folder.empty() && !pair.candidate->folder.empty()) {
    const auto gather = [&](const Trace& theirs, StepRange their_steps, const Trace& ours, StepRange steps) {
      if (gathered == nullptr) return;
      add_steps(gathered->reference, theirs, their_steps);
      add_steps(gathered->candidate, ours, steps);
    };
    // The table's rows point into the traces.
    const std::uint64_t bytes = options.rows == RowDetail::kEverything ? UINT64_MAX : options.window_bytes;
    const ReadScope scope{.with_edges = false, .with_rows = true};
    StepWindows reference(*pair.reference, scope, bytes);
    StepWindows candidate(*pair.candidate, scope, bytes);
    return compare_process(reference, candidate, pair.candidate->name, options, gathered != nullptr, gather);
  }
  auto reading = std::async(std::launch::async | std::launch::deferred, read_part, pair.reference);
  const auto ours = read_part(pair.candidate);
  Comparison part = compare_dumps(reading.get(), ours, pair.either().name, options);
  if (options.rows == RowDetail::kErrors) std::ranges::transform(part.ranks, part.ranks.begin(), with_only_errors);
  return part;
}

Comparison compare_rank_by_rank(const ComparedRun& reference, const ComparedRun& candidate,
                                const CompareOptions& options, GatheredRuns& gathered) {
  const std::vector<RunPart>& ours = candidate.parts();
  const std::vector<PartPair> pairs = pair_by_rank(reference.parts(), ours);
  const auto whole_pairs = static_cast<std::size_t>(std::ranges::count_if(pairs, &PartPair::is_whole));
  if (whole_pairs == 0 && !ours.empty()) {
    throw Error(fmt::format("{} and {} have no rank in common", reference.path().string(), candidate.path().string()));
  }

  Comparison whole;
  gathered = {};
  // A restart is no replica.
  const bool has_replicas = ours.size() > 1 && std::ranges::adjacent_find(ours, {}, &RunPart::rank) == ours.end();
  for (const PartPair& pair : pairs) {
    // A rank that one run lacks is compared with nothing, which lists its rows.
    if (pair.is_whole() || options.rows == RowDetail::kEverything)
      merge_into(whole, compare_parts(pair, options, has_replicas ? &gathered : nullptr));
  }
  add_drift(gathered, whole);
  if (whole_pairs != pairs.size() && !ours.empty()) {
    const RunPart& lone = std::ranges::find_if_not(pairs, &PartPair::is_whole)->either();
    whole.warnings.push_back(
        {.kind = WarningKind::kLoneProcess, .counts = {whole_pairs, pairs.size()}, .text = lone.name});
    if (whole.findings.empty()) whole.verdict = Verdict::kInconclusive;
  }
  return whole;
}

// Ranks that move their gradients in other ways each hold other parts of them. What all their optimizers see together
// does not depend on that.
void judge_ranks_together(const std::vector<RunPart>& theirs, const std::vector<RunPart>& ours,
                          const CompareOptions& options, GatheredRuns& gathered, Comparison& whole) {
  const bool is_open = whole.findings.empty() && (whole.verdict == Verdict::kInconclusive || whole.programs_differ);
  const bool is_in_reduction = !whole.findings.empty() && whole.findings.front().op.accumulates_gradient;
  if (ours.size() == 1 || ours.size() != theirs.size() || (!is_open && !is_in_reduction) || whole.step_offset != 0)
    return;
  auto held = compare_across_layouts(theirs, ours, options, gathered);
  if (!held || held->verdict == Verdict::kInconclusive || (is_in_reduction && held->verdict == Verdict::kDiverges))
    return;
  // A rank whose steps are lost is no other way to divide the work.
  if (held->is_damaged && gathered.reference.ranks != gathered.candidate.ranks) return;
  held->settings = std::move(whole.settings);
  held->saved_pairs = std::move(whole.saved_pairs);
  held->ranks = std::move(whole.ranks);
  for (RankRows& rank : held->ranks) {
    for (TensorRow& row : rank.rows) row.is_finding = false;
    for (TensorError& error : rank.errors) error.is_finding = false;
  }
  whole = std::move(*held);
}

}  // namespace

Comparison compare_runs(const ComparedRun& reference, const ComparedRun& candidate, const CompareOptions& options) {
  const bool layouts_differ = !candidate.parts().empty() && world_size(reference) != world_size(candidate);
  GatheredRuns gathered;
  auto across_layouts =
      layouts_differ ? compare_across_layouts(reference.parts(), candidate.parts(), options, gathered) : std::nullopt;
  Comparison whole =
      across_layouts ? std::move(*across_layouts) : compare_rank_by_rank(reference, candidate, options, gathered);
  if (!across_layouts && !options.exact)
    judge_ranks_together(reference.parts(), candidate.parts(), options, gathered, whole);
  if (reference.is_recording() && candidate.is_recording()) {
    if (whole.is_across_layouts) compare_total_losses(reference.summaries(), candidate.summaries(), whole);
    reference.add_limits_to(whole);
    candidate.add_limits_to(whole);
    conclude(whole, reference.diagnosis_if_troubled(), candidate.diagnosis_if_troubled());
  }
  return whole;
}

}  // namespace opscope
