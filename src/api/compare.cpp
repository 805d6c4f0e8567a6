#include "api/compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <future>
#include <map>
#include <utility>

#include "analysis/compare/compare.h"
#include "analysis/ends/ends.h"
#include "analysis/ranks/layouts.h"
#include "analysis/statistics/compare_statistics.h"
#include "api/compared_run.h"
#include "api/comparison_table.h"
#include "api/output_file.h"
#include "api/runs.h"
#include "base/error.h"
#include "report/comparison_report.h"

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
std::uint64_t world_size(const std::filesystem::path& recording, const std::vector<RunPart>& parts) {
  return stated_world_size(recording).value_or(parts.size() == 1 ? 1 : parts.back().rank + 1);
}

// Of each rank, the first process that trains.
Holdings holdings_of(const std::vector<RunPart>& parts) {
  Holdings holdings;
  std::optional<std::uint32_t> last_rank;
  for (const RunPart& part : parts) {
    if (part.rank == last_rank) continue;
    const Trace trace = part.read({.with_edges = false});
    add_rank(holdings, trace);
    if (!trace.parameter_states.empty()) last_rank = part.rank;
  }
  return holdings;
}

struct BothHoldings {
  Holdings reference;
  Holdings candidate;
};

// Reads the runs, unless `holdings` has all their ranks already.
std::optional<Comparison> compare_across_layouts(const std::vector<RunPart>& theirs, const std::vector<RunPart>& ours,
                                                 BothHoldings& holdings) {
  if (holdings.reference.ranks != theirs.size()) holdings.reference = holdings_of(theirs);
  if (holdings.candidate.ranks != ours.size()) holdings.candidate = holdings_of(ours);
  if (holdings.reference.parameters.empty() || holdings.candidate.parameters.empty()) return std::nullopt;
  return compare_layouts(holdings.reference, holdings.candidate);
}

void add_drift(const BothHoldings& holdings, Comparison& whole) {
  auto drift = find_drift(holdings.candidate);
  if (!drift) return;
  if (find_drift(holdings.reference)) {
    whole.warnings.push_back(fmt::format("the replicas drift apart in both runs, from step {} on", drift->op.step));
    return;
  }
  const auto later = std::ranges::find_if(whole.findings, [&](const Divergence& finding) {
    return std::pair(finding.op.step, finding.op.phase) > std::pair(drift->op.step, drift->op.phase);
  });
  whole.findings.insert(later, std::move(*drift));
  whole.verdict = Verdict::kDiverges;
}

Comparison compare_parts(const PartPair& pair, const CompareOptions& options, BothHoldings* holdings) {
  auto reading = std::async(std::launch::async | std::launch::deferred, read_part, pair.reference);
  const auto ours = read_part(pair.candidate);
  const auto theirs = reading.get();
  const bool has_edges = pair.is_whole() && !theirs->is_dump() && !ours->is_dump();
  if (has_edges && holdings != nullptr) {
    add_rank(holdings->reference, *theirs);
    add_rank(holdings->candidate, *ours);
  }
  return has_edges ? compare_traces(theirs, ours, pair.either().name, options)
                   : compare_statistics(theirs, ours, pair.either().name, options);
}

Comparison compare_rank_by_rank(const CompareRequest& request, const CompareOptions& options,
                                const std::vector<RunPart>& theirs, const std::vector<RunPart>& ours,
                                BothHoldings& holdings) {
  const std::vector<PartPair> pairs = pair_by_rank(theirs, ours);
  const auto whole_pairs = static_cast<std::size_t>(std::ranges::count_if(pairs, &PartPair::is_whole));
  if (whole_pairs == 0 && request.candidate) {
    throw Error(
        fmt::format("{} and {} have no rank in common", request.reference.string(), request.candidate->string()));
  }

  Comparison whole;
  holdings = {};
  // A restart is no replica.
  const bool has_replicas = ours.size() > 1 && std::ranges::adjacent_find(ours, {}, &RunPart::rank) == ours.end();
  for (const PartPair& pair : pairs) {
    // A rank that one run lacks is compared with nothing, which lists its rows.
    if (pair.is_whole() || options.keep_rows)
      merge_into(whole, compare_parts(pair, options, has_replicas ? &holdings : nullptr));
  }
  add_drift(holdings, whole);
  if (whole_pairs != pairs.size() && request.candidate) {
    const RunPart& lone = std::ranges::find_if_not(pairs, &PartPair::is_whole)->either();
    whole.warnings.push_back(fmt::format("only one of the runs has {}; {} of {} processes could be paired by rank",
                                         lone.name, whole_pairs, pairs.size()));
    if (whole.findings.empty()) whole.verdict = Verdict::kInconclusive;
  }
  return whole;
}

// Ops pair badly if the runs cut a batch into other micro-batches, or move their gradients between ranks in other
// ways. What the optimizers see does not depend on either.
void settle_by_holdings(const std::vector<RunPart>& theirs, const std::vector<RunPart>& ours, BothHoldings& holdings,
                        Comparison& whole) {
  const Divergence* const first = whole.findings.empty() ? nullptr : whole.findings.data();
  const bool has_no_verdict = whole.verdict == Verdict::kInconclusive;
  const bool doubts_ranks = ours.size() > 1 && ours.size() == theirs.size() &&
                            (has_no_verdict || (first != nullptr && first->op.node == "AccumulateGrad"));
  const bool doubts_batches = whole.micro_batches_differ && (first == nullptr || first->kind == "computation");
  auto held = doubts_ranks || doubts_batches ? compare_across_layouts(theirs, ours, holdings) : std::nullopt;
  if (!held || held->verdict == Verdict::kInconclusive) return;
  // A rank whose steps are lost is no other way to divide the work.
  if (held->is_damaged && holdings.reference.ranks != holdings.candidate.ranks) return;
  const bool diverges = held->verdict == Verdict::kDiverges;
  // Later on, rounding may have grown into a difference that the ops have explained.
  const bool is_overruled = doubts_batches ? diverges && (first != nullptr || has_no_verdict || held->steps == 1)
                                           : has_no_verdict || !diverges;
  if (!is_overruled) return;
  held->settings = std::move(whole.settings);
  held->saved_pairs = std::move(whole.saved_pairs);
  held->ranks = std::move(whole.ranks);
  for (RankRows& rank : held->ranks) {
    for (TensorRow& row : rank.rows) row.is_finding = false;
  }
  whole = std::move(*held);
}

}  // namespace

Comparison compare(const CompareRequest& request) {
  CompareOptions options = request.options;
  if (const double scale = options.loss_scale.value_or(1); !std::isfinite(scale) || scale <= 0) {
    throw Error(fmt::format("the loss scale must be a positive number, and is {}", scale));
  }
  if (request.table) {
    check_table_path(*request.table);
    check_output_file(*request.table, {request.reference, request.candidate.value_or("")});
  }
  options.keep_rows = request.table.has_value();
  ComparedRun reference(request.reference);
  ComparedRun candidate(request.candidate);
  const std::vector<RunPart>& theirs = reference.parts();
  const std::vector<RunPart>& ours = candidate.parts();
  const bool layouts_differ =
      request.candidate && world_size(request.reference, theirs) != world_size(*request.candidate, ours);
  BothHoldings holdings;
  auto across_layouts = layouts_differ ? compare_across_layouts(theirs, ours, holdings) : std::nullopt;
  Comparison whole =
      across_layouts ? std::move(*across_layouts) : compare_rank_by_rank(request, options, theirs, ours, holdings);
  if (!across_layouts && !options.exact) settle_by_holdings(theirs, ours, holdings, whole);
  if (reference.is_recording() && candidate.is_recording()) {
    if (whole.is_across_layouts) compare_total_losses(reference.summaries(), candidate.summaries(), whole);
    reference.add_limits_to(whole);
    candidate.add_limits_to(whole);
    conclude(whole, reference.diagnosis_if_troubled(), candidate.diagnosis_if_troubled());
  }
  if (request.needs_saved_tensors && whole.saved_pairs.empty() &&
      (whole.findings.empty() || whole.findings.front().saved_pairs.empty())) {
    throw Error(
        "dump_all_tensors=True needs tensors that both runs have saved, and these hold only statistics; record "
        "both with `opscope run --save-tensors PATTERN`");
  }
  if (request.table) write_comparison_table(*request.table, whole, comparison_text(whole));
  whole.ranks.clear();
  return whole;
}

}  // namespace opscope
