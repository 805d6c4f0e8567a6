#include "analysis/statistics/compare_statistics.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "analysis/statistics/divergence.h"

namespace opscope {
namespace {

constexpr std::size_t kMostListed = 3;

std::set<std::uint64_t> steps_of(const LoggedRun& run) {
  std::set<std::uint64_t> steps;
  for (const LoggedTensor& tensor : run.tensors) steps.insert(steps.end(), tensor.op->step);
  return steps;
}

// How many ops, other than casts and scales, have a tensor that is_counted(index).
std::uint64_t count_ops(const LoggedRun& run, const auto& is_counted) {
  std::uint64_t count = 0;
  const Op* last = nullptr;
  for (std::size_t i = 0; i < run.tensors.size(); ++i) {
    const Op* const op = run.tensors[i].op;
    if (op == last || run.is_glue[op->type] || !is_counted(i)) continue;
    last = op;
    ++count;
  }
  return count;
}

class StatisticsComparison {
 public:
  StatisticsComparison(const Trace& reference, const Trace& candidate, const CompareOptions& options)
      : reference_(reference),
        candidate_(candidate),
        partners_(pair_tensors(reference_, candidate_)),
        deviations_(partners_.size()),
        drift_(partners_.size()) {
    Judge judge(reference_, candidate_, options.loss_scale);
    for (std::size_t i = 0; i < partners_.size(); ++i) {
      const LoggedTensor* const partner = partner_of(i);
      if (partner == nullptr) continue;
      deviations_[i] = judge.judge(*partner, candidate_.tensors[i], partners_[i].is_certain);
      if (options.exact) deviations_[i] = {.scale = deviations_[i].scale, .error = deviations_[i].error};
      if (judge.has_drifted() && !options.exact) drift_ = std::min(drift_, i);
      if (judge.loss_scale() != 1 && std::ranges::count(result_.loss_scales, judge.loss_scale()) == 0) {
        result_.loss_scales.push_back(judge.loss_scale());
      }
    }
    find_divergence(options.exact);
    conclude();
  }

  Comparison& result() { return result_; }

  std::vector<TensorRow> rows() const {
    std::vector<bool> is_paired(reference_.tensors.size());
    for (const Partner& partner : partners_) {
      if (partner.index != Partner::kNone) is_paired[partner.index] = true;
    }
    std::vector<TensorRow> rows;
    rows.reserve(partners_.size() + static_cast<std::size_t>(std::count(is_paired.begin(), is_paired.end(), false)));
    std::size_t next = 0;
    const auto add_reference_up_to = [&](std::size_t end) {
      for (; next < end; ++next) {
        if (!is_paired[next])
          rows.push_back({.reference = {reference_.tensors[next].op, reference_.tensors[next].value}});
      }
    };
    for (std::size_t i = 0; i < partners_.size(); ++i) {
      TensorRow row{.candidate = {candidate_.tensors[i].op, candidate_.tensors[i].value}, .is_finding = i == finding_};
      if (const LoggedTensor* const partner = partner_of(i)) {
        add_reference_up_to(partners_[i].index);
        row.reference = {partner->op, partner->value};
        row.scale = static_cast<float>(deviations_[i].scale);
        row.error = static_cast<float>(deviations_[i].error);
        row.expected = static_cast<float>(deviations_[i].expected);
      }
      rows.push_back(row);
    }
    add_reference_up_to(is_paired.size());
    return rows;
  }

 private:
  const LoggedTensor* partner_of(std::size_t i) const {
    return partners_[i].index == Partner::kNone ? nullptr : &reference_.tensors[partners_[i].index];
  }

  bool differs(std::size_t i) const { return partners_[i].is_certain && deviations_[i].differs(); }

  std::span<const LoggedTensor> rest_of_step(std::size_t i) const {
    const auto rest = std::span(candidate_.tensors).subspan(i);
    return {rest.begin(), std::ranges::upper_bound(rest, rest.front().op->step, {},
                                                   [](const LoggedTensor& tensor) { return tensor.op->step; })};
  }

  bool is_scaler_overflow(std::size_t i) const {
    const LoggedTensor& tensor = candidate_.tensors[i];
    return tensor.op->phase == Phase::kBackward && tensor.has_nonfinite() &&
           candidate_.tensors[first_nonfinite(i)].dtype == DType::kFloat16 &&
           std::ranges::any_of(rest_of_step(i), [&](const LoggedTensor& later) {
             return candidate_.trace.meaning(*later.op).role == OpRole::kLossScaling;
           });
  }

  // Adam blows a gradient that is all rounding error up to a full-sized update. A fault shows in many parameters.
  bool is_widespread_in_optimizer(std::size_t i) {
    if (i < optimizer_end_) return false;
    optimizer_end_ = i + rest_of_step(i).size();
    std::size_t first = i;
    while (first > 0 && candidate_.tensors[first - 1].op->phase == Phase::kOptimizer) --first;
    std::size_t differing = 0;
    for (std::size_t k = i; k < optimizer_end_; ++k) differing += differs(k) ? 1 : 0;
    return differing * 10 >= optimizer_end_ - first;
  }

  // An overflow is often born in a cast, which the reference does not run.
  std::size_t first_nonfinite(std::size_t i) const {
    std::size_t first = i;
    for (std::size_t k = i; k > 0 && candidate_.tensors[i].has_nonfinite() && !partners_[k - 1].is_certain; --k) {
      if (candidate_.tensors[k - 1].has_nonfinite()) first = k - 1;
    }
    return first;
  }

  Finding describe(std::size_t i, const Deviation& deviation) const {
    return make_finding(reference_.trace, partner_of(i), candidate_.trace, candidate_.tensors[i], deviation);
  }

  Consequence consequence(std::size_t i) const {
    const LoggedTensor& tensor = candidate_.tensors[i];
    return {subject_of(candidate_.trace, tensor), tensor.op->step, deviations_[i].error};
  }

  void find_divergence(bool is_exact) {
    for (std::size_t i = 0; i < drift_; ++i) {
      if (!differs(i)) continue;
      const Op& op = *candidate_.tensors[i].op;
      if (!is_exact && is_scaler_overflow(i)) {
        result_.warnings.push_back({.kind = WarningKind::kScalerOverflow, .step = op.step});
        is_cut_short_ = true;
        return;
      }
      const bool is_update = op.phase == Phase::kOptimizer && std::isfinite(deviations_[i].error);
      if (is_exact || (!deviations_[i].may_be_cancellation && (!is_update || is_widespread_in_optimizer(i)))) {
        add_finding(i);
        return;
      }
      if (result_.harmless.size() < kMostListed) {
        result_.harmless.emplace_back(describe(i, deviations_[i])).as<Divergence>().excuse =
            is_update ? DivergenceExcuse::kFewUpdates : DivergenceExcuse::kCancellation;
      }
    }
    if (drift_ == partners_.size()) return;
    result_.warnings.push_back({.kind = WarningKind::kStatisticsDrifted, .step = candidate_.tensors[drift_].op->step});
    is_cut_short_ = true;
  }

  void add_finding(std::size_t i) {
    finding_ = first_nonfinite(i);
    auto& finding = result_.findings.emplace_back(describe(finding_, deviations_[i])).as<Divergence>();
    for (std::size_t k = finding_ + 1; k < partners_.size(); ++k) {
      if (differs(k) && finding.consequence_count++ < kMostListed) finding.consequences.push_back(consequence(k));
    }
  }

  void find_largest() {
    std::optional<std::size_t> largest;
    for (std::size_t i = 0; i < partners_.size(); ++i) {
      if (!partners_[i].is_certain || deviations_[i].may_be_cancellation) continue;
      if (candidate_.tensors[i].op->phase != Phase::kBackward) continue;
      if (!largest || deviations_[i].error > deviations_[*largest].error) largest = i;
    }
    if (largest) result_.largest = consequence(*largest);
  }

  void conclude() {
    const auto reference_steps = steps_of(reference_);
    const auto candidate_steps = steps_of(candidate_);
    result_.steps = static_cast<std::uint64_t>(
        std::ranges::count_if(candidate_steps, [&](auto step) { return reference_steps.contains(step); }));
    result_.reference_ops =
        count_ops(reference_, [&](auto i) { return candidate_steps.contains(reference_.tensors[i].op->step); });
    result_.candidate_ops =
        count_ops(candidate_, [&](auto i) { return reference_steps.contains(candidate_.tensors[i].op->step); });
    result_.paired_ops =
        std::min(result_.reference_ops, count_ops(candidate_, [&](auto i) { return partners_[i].is_certain; }));
    find_largest();
    if (result_.steps != std::max(reference_steps.size(), candidate_steps.size())) {
      result_.warnings.push_back({.kind = WarningKind::kDumpStepsDiffer,
                                  .counts = {reference_steps.size(), candidate_steps.size(), result_.steps}});
    }
    const bool is_little = result_.paired_ops * 3 <= std::max(result_.reference_ops, result_.candidate_ops) * 2;
    if (is_little) result_.warnings.push_back({WarningKind::kFewOpsPaired});
    result_.verdict = is_little || is_cut_short_ ? Verdict::kInconclusive : Verdict::kWithinRounding;
    if (!result_.findings.empty()) result_.verdict = Verdict::kDiverges;
  }

  const LoggedRun reference_;
  const LoggedRun candidate_;
  const std::vector<Partner> partners_;  // these two follow the candidate's tensors
  std::vector<Deviation> deviations_;
  std::size_t drift_;  // the first tensor that cannot be judged
  std::size_t finding_ = Partner::kNone;
  std::size_t optimizer_end_ = 0;  // of the last step whose updates were surveyed
  bool is_cut_short_ = false;
  Comparison result_;
};

}  // namespace

Comparison compare_statistics(std::shared_ptr<const Trace> reference, std::shared_ptr<const Trace> candidate,
                              const std::string& name, const CompareOptions& options) {
  StatisticsComparison comparison(*reference, *candidate, options);
  Comparison result = std::move(comparison.result());
  Warnings warnings{Warning{WarningKind::kOnlyStatistics}};
  merge_into(warnings, reader_warnings(reference->warnings));
  merge_into(warnings, reader_warnings(candidate->warnings));
  merge_into(warnings, result.warnings);
  result.warnings = std::move(warnings);
  if (options.keeps_rows())
    result.ranks.push_back({name, std::move(reference), std::move(candidate), comparison.rows()});
  return result;
}

}  // namespace opscope
