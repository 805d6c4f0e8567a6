#include "api/compare.h"

#include <fmt/core.h>

#include <cmath>
#include <map>

#include "analysis/compare/compare.h"
#include "api/runs.h"
#include "base/error.h"

namespace opscope {
namespace {

Comparison compare_parts(const RunPart& reference, const RunPart& candidate, const CompareOptions& options) {
  const auto theirs = std::make_shared<const Trace>(reference.read({}));
  const auto ours = std::make_shared<const Trace>(candidate.read({}));
  return compare_traces(theirs, ours, candidate.name, options);
}

}  // namespace

Comparison compare(const std::filesystem::path& reference, const std::filesystem::path& candidate,
                   const CompareOptions& options) {
  if (const double scale = options.loss_scale.value_or(1); !std::isfinite(scale) || scale <= 0) {
    throw Error(fmt::format("the loss scale must be a positive number, and is {}", scale));
  }
  const std::vector<RunPart> theirs = open_run(reference);
  const std::vector<RunPart> ours = open_run(candidate);
  // The k-th process of a rank goes with the k-th.
  std::multimap<std::uint32_t, const RunPart*> waiting;
  for (const RunPart& part : theirs) waiting.emplace(part.rank, &part);

  Comparison whole;
  std::size_t pairs = 0;
  for (const RunPart& part : ours) {
    const auto found = theirs.size() == 1 && ours.size() == 1 ? waiting.begin() : waiting.lower_bound(part.rank);
    if (found == waiting.end() || (found->first != part.rank && theirs.size() + ours.size() > 2)) continue;
    merge_into(whole, compare_parts(*found->second, part, options));
    waiting.erase(found);
    ++pairs;
  }
  if (pairs == 0) throw Error(fmt::format("{} and {} have no rank in common", reference.string(), candidate.string()));
  if (pairs != std::max(theirs.size(), ours.size())) {
    whole.warnings.push_back(
        fmt::format("the reference has {} processes and the candidate {}; only {} could be paired by rank",
                    theirs.size(), ours.size(), pairs));
    if (whole.findings.empty()) whole.verdict = Verdict::kInconclusive;
  }
  return whole;
}

}  // namespace opscope
