#include "api/compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <future>
#include <map>

#include "analysis/compare/compare.h"
#include "analysis/statistics/compare_statistics.h"
#include "api/comparison_table.h"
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
  return std::make_shared<const Trace>(part != nullptr ? part->read({}) : Trace{});
}

Comparison compare_parts(const PartPair& pair, const CompareOptions& options) {
  auto reading = std::async(std::launch::async | std::launch::deferred, read_part, pair.reference);
  const auto ours = read_part(pair.candidate);
  const auto theirs = reading.get();
  const bool has_edges =
      pair.is_whole() && !theirs->properties.contains("imported") && !ours->properties.contains("imported");
  return has_edges ? compare_traces(theirs, ours, pair.either().name, options)
                   : compare_statistics(theirs, ours, pair.either().name, options);
}

}  // namespace

Comparison compare(const CompareRequest& request) {
  CompareOptions options = request.options;
  if (const double scale = options.loss_scale.value_or(1); !std::isfinite(scale) || scale <= 0) {
    throw Error(fmt::format("the loss scale must be a positive number, and is {}", scale));
  }
  if (request.table) check_table_path(*request.table);
  options.keep_rows = request.table.has_value();
  const std::vector<RunPart> theirs = open_run(request.reference);
  const std::vector<RunPart> ours = request.candidate ? open_run(*request.candidate) : std::vector<RunPart>{};
  const std::vector<PartPair> pairs = pair_by_rank(theirs, ours);
  const auto whole_pairs = static_cast<std::size_t>(std::ranges::count_if(pairs, &PartPair::is_whole));
  if (whole_pairs == 0 && request.candidate) {
    throw Error(
        fmt::format("{} and {} have no rank in common", request.reference.string(), request.candidate->string()));
  }

  Comparison whole;
  for (const PartPair& pair : pairs) {
    // A rank that one run lacks is compared with nothing, which lists its rows.
    if (pair.is_whole() || options.keep_rows) merge_into(whole, compare_parts(pair, options));
  }
  if (whole_pairs != pairs.size() && request.candidate) {
    const RunPart& lone = std::ranges::find_if_not(pairs, &PartPair::is_whole)->either();
    whole.warnings.push_back(fmt::format("only one of the runs has {}; {} of {} processes could be paired by rank",
                                         lone.name, whole_pairs, pairs.size()));
    if (whole.findings.empty()) whole.verdict = Verdict::kInconclusive;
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
