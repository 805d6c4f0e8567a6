#include "analysis/compare/blame/dump_blame.h"

#include <algorithm>
#include <cmath>

#include "analysis/compare/expect/tolerances.h"

namespace opscope {
namespace {

class DumpSearch {
 public:
  DumpSearch(const DumpPairs& pairs, const DumpErrors& errors)
      : pairs_(pairs), errors_(errors), outputs_(pairs.candidate.outputs) {}

  DumpBlame run(bool is_exact) {
    DumpBlame blame;
    for (std::size_t i = 0; i < errors_.drift.value_or(outputs_.size()); ++i) {
      if (!differs(i)) continue;
      if (!is_exact && is_scaler_overflow(i)) {
        blame.cut_short = {.kind = WarningKind::kScalerOverflow, .step = outputs_[i].op->step};
        return blame;
      }
      if (const auto excuse = is_exact ? DivergenceExcuse::kNone : excuse_for(i); excuse != DivergenceExcuse::kNone) {
        blame.excused.push_back({i, i, excuse});
        continue;
      }
      const std::size_t first = first_nonfinite(i);
      blame.culprit = {first, i};
      for (std::size_t later = first + 1; later < outputs_.size(); ++later) {
        if (differs(later)) blame.consequences.push_back(later);
      }
      return blame;
    }
    if (errors_.drift)
      blame.cut_short = {.kind = WarningKind::kStatisticsDrifted, .step = outputs_[*errors_.drift].op->step};
    return blame;
  }

 private:
  bool differs(std::size_t i) const { return pairs_.partners[i].is_certain && errors_.outputs[i].is_excessive(); }

  std::span<const LoggedTensor> rest_of_step(std::size_t i) const {
    return std::ranges::equal_range(outputs_.subspan(i), outputs_[i].op->step, {},
                                    [](const LoggedTensor& output) { return output.op->step; });
  }

  // An overflow is often born in a cast, which the reference does not run.
  std::size_t first_nonfinite(std::size_t i) const {
    std::size_t first = i;
    for (std::size_t k = i; k > 0 && outputs_[i].has_nonfinite() && !pairs_.partners[k - 1].is_certain; --k) {
      if (outputs_[k - 1].has_nonfinite()) first = k - 1;
    }
    return first;
  }

  bool is_scaler_overflow(std::size_t i) const {
    return outputs_[i].op->phase == Phase::kBackward && outputs_[i].has_nonfinite() &&
           outputs_[first_nonfinite(i)].dtype == DType::kFloat16 &&
           std::ranges::any_of(rest_of_step(i), [&](const LoggedTensor& later) {
             return pairs_.candidate.trace.meaning(*later.op).role == OpRole::kLossScaling;
           });
  }

  DivergenceExcuse excuse_for(std::size_t i) {
    const OutputError& own = errors_.outputs[i];
    if (own.may_be_cancellation) return DivergenceExcuse::kCancellation;
    const bool is_update = outputs_[i].op->phase == Phase::kOptimizer && std::isfinite(own.error);
    return is_update && few_updates_differ(i) ? DivergenceExcuse::kFewUpdates : DivergenceExcuse::kNone;
  }

  // Adam blows a gradient that is all rounding up to a full-sized update. A fault shows in many parameters.
  bool few_updates_differ(std::size_t i) {
    if (i < surveyed_end_) return true;
    surveyed_end_ = i + rest_of_step(i).size();
    std::size_t first = i;
    while (first > 0 && outputs_[first - 1].op->phase == Phase::kOptimizer) --first;
    double differing = 0;
    for (std::size_t k = i; k < surveyed_end_; ++k) differing += differs(k) ? 1 : 0;
    return differing / static_cast<double>(surveyed_end_ - first) < kFewUpdatesShare;
  }

  const DumpPairs& pairs_;
  const DumpErrors& errors_;
  std::span<const LoggedTensor> outputs_;
  std::size_t surveyed_end_ = 0;  // of the last step in which few updates differ
};

}  // namespace

DumpBlame blame_dump(const DumpPairs& pairs, const DumpErrors& errors, const CompareOptions& options) {
  return DumpSearch(pairs, errors).run(options.exact);
}

}  // namespace opscope
