#include "analysis/ranks/layouts.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace opscope {
namespace {

using Part = std::vector<Shard> ParameterStep::*;

// Each replica if the ranks hold it whole, or else its shards taken together.
std::vector<Digest> assemble(const std::vector<Shard>& shards) {
  std::vector<Digest> wholes;
  std::map<std::vector<std::int64_t>, const Digest*> by_offset;
  for (const Shard& shard : shards) {
    if (shard.offset.empty()) {
      wholes.push_back(shard.digest);
    } else {
      by_offset.try_emplace(shard.offset, &shard.digest);
    }
  }
  if (by_offset.empty()) return wholes;
  Digest whole;
  for (const auto& [offset, digest] : by_offset) whole = merge_shards(whole, *digest);
  return {whole};
}

// Shards that the program has cut by hand have no known place, so only their norms can be compared.
Digest pooled(const std::vector<Shard>& shards) {
  Digest whole;
  for (const Shard& shard : shards) {
    for (std::size_t copy = 0; copy < shard.ranks.size(); ++copy) whole = merge_shards(whole, shard.digest);
  }
  return whole;
}

struct Pair {
  const ParameterHistory* parameter;
  Digest reference;
  std::vector<Digest> candidates;
  bool has_order = true;

  double error(double scale = 1) const {
    double worst = 0;
    for (const Digest& candidate : candidates)
      worst = std::max(worst, relative_error(reference, candidate, has_order, scale));
    return worst;
  }
};

std::optional<Pair> pair_up(const ParameterHistory& parameter, const std::vector<Shard>& theirs,
                            const std::vector<Shard>& ours) {
  const std::vector<Digest> references = assemble(theirs);
  std::vector<Digest> candidates = assemble(ours);
  if (references.empty() || candidates.empty() || references.front().count == 0) return std::nullopt;
  if (references.front().count == candidates.front().count)
    return Pair{&parameter, references.front(), std::move(candidates)};
  const Digest reference = pooled(theirs);
  const Digest candidate = pooled(ours);
  const auto [fewer, more] = std::minmax(reference.count, candidate.count);
  if (fewer == 0 || more % fewer != 0) return std::nullopt;
  return Pair{&parameter, reference, {candidate}, false};
}

class LayoutComparer {
 public:
  LayoutComparer(const GatheredParameters& reference, const GatheredParameters& candidate)
      : reference_(reference), candidate_(candidate), rounding_(std::max(reference.rounding, candidate.rounding)) {}

  Comparison run() && {
    std::set<std::uint64_t> steps;
    for (const auto& [name, parameter] : candidate_.parameters) {
      for (const auto& [step, shards] : parameter.steps) steps.insert(step);
    }
    const auto drift = find_drift(candidate_);
    std::vector<std::uint64_t> skipped;
    std::ranges::set_symmetric_difference(reference_.skipped_steps, candidate_.skipped_steps,
                                          std::back_inserter(skipped));
    for (const std::uint64_t step : steps) {
      if (!skipped.empty() && step >= skipped.front()) {
        result_.warnings.push_back({.kind = WarningKind::kEndsAtSkippedStep, .step = skipped.front()});
        result_.ends.drift = step;
        break;
      }
      const std::vector<Pair> gradients = pairs_in(step, &ParameterStep::gradient);
      if (gradients.empty()) continue;
      ++result_.steps;
      result_.paired_gradients = std::max<std::uint64_t>(result_.paired_gradients, gradients.size());
      auto finding = judge_weights(step);
      if (!finding && drift && drift->op.step <= step) finding = judge_forward().value_or(*drift);
      if (!finding) finding = judge_gradients(step, gradients);
      if (!finding) finding = judge_first_update(step);
      if (finding) result_.findings.push_back(std::move(*finding));
      if (has_drifted_) result_.ends.drift = step;
      if (finding || has_drifted_) break;
      result_.ends.steps.push_back(step);
    }
    if (result_.findings.empty() && drift) result_.findings.push_back(*drift);
    result_.gradients = static_cast<std::uint64_t>(std::ranges::count_if(
        reference_.parameters, [](const auto& entry) { return !entry.second.steps.begin()->second.gradient.empty(); }));
    // Equal norms are no sign of equal tensors.
    result_.ends.is_blind = result_.ends.skips_tensors = is_brief();
    result_.verdict = !result_.findings.empty() ? Verdict::kDiverges
                      : is_covered()            ? Verdict::kWithinRounding
                                                : Verdict::kInconclusive;
    result_.is_across_layouts = true;
    result_.ends.rounding = rounding_;
    result_.ends.measured = result_.paired_gradients;
    result_.ends.unmeasured = result_.gradients - std::min(result_.gradients, result_.paired_gradients);
    for (const GatheredParameters* side : {&reference_, &candidate_}) {
      result_.is_damaged |= !side->warnings.empty();
      merge_into(result_.warnings, side->warnings);
    }
    return std::move(result_);
  }

 private:
  bool is_brief() const { return reference_.is_brief || candidate_.is_brief; }
  bool is_covered() const {
    return !is_brief() && result_.paired_gradients != 0 && 10 * result_.paired_gradients >= 9 * result_.gradients;
  }
  bool has_ranks() const { return std::max(reference_.ranks, candidate_.ranks) > 1; }

  std::vector<Pair> pairs_in(std::uint64_t step, Part part) const {
    std::vector<Pair> pairs;
    for (const auto& [name, parameter] : candidate_.parameters) {
      const auto other = reference_.parameters.find(name);
      if (other == reference_.parameters.end() || !parameter.steps.contains(step) ||
          !other->second.steps.contains(step))
        continue;
      if (auto pair = pair_up(parameter, other->second.steps.at(step).*part, parameter.steps.at(step).*part))
        pairs.push_back(std::move(*pair));
    }
    return pairs;
  }

  // Adding in another order moves a gradient by little at first. Later, ReLU and Adam magnify that by leaps.
  double tolerance() const { return std::max({result_.steps <= 1 ? 1e-3 : 0.05, 100 * rounding_, 10 * worst_so_far_}); }

  std::optional<Finding> judge_weights(std::uint64_t step) const {
    const double expected = result_.steps <= 1 ? 4 * rounding_ + 1e-5 : tolerance();
    std::vector<Culprit> culprits;
    for (const Pair& pair : pairs_in(step, &ParameterStep::initial)) {
      if (pair.error() > expected) culprits.push_back({pair.parameter, pair.error()});
    }
    if (culprits.empty()) return std::nullopt;
    return blame_parameters(std::move(culprits), step, Phase::kForward,
                            {.cause = DivergenceCause::kInitialWeights, .expected = expected});
  }

  // The mean square of a line's results is the same however they are split into batches and shards. Partial sums are
  // an exception, so the fault is where the results part for good.
  std::optional<Finding> judge_forward() const {
    std::vector<std::pair<const Activations*, double>> lines;
    for (const auto& [key, ours] : candidate_.activations) {
      const auto theirs = reference_.activations.find(key);
      if (theirs == reference_.activations.end()) continue;
      const auto rms = [](const Activations& line) {
        return Digest{.rms = static_cast<double>(std::sqrt(line.squares / line.count))};
      };
      lines.emplace_back(&ours, relative_error(rms(theirs->second), rms(ours), false));
    }
    std::ranges::sort(lines, {}, [](const auto& line) { return line.first->op.id; });
    const double expected = 1e-5 + 2 * rounding_;
    // A norm can agree by chance, and after a normalisation always does.
    constexpr std::ptrdiff_t kMostAgreeing = 4;
    auto first = lines.end();
    for (auto line = lines.end(); line != lines.begin() && first - line < kMostAgreeing;) {
      if ((--line)->second > expected) first = line;
    }
    if (first == lines.end() || lines.back().second <= expected) return std::nullopt;
    const auto cause = has_ranks() ? DivergenceCause::kBatchResultsOfRanks : DivergenceCause::kBatchResults;
    return Finding{first->first->op, Divergence{.cause = cause, .error = first->second, .expected = expected}};
  }

  std::optional<Finding> judge_gradients(std::uint64_t step, const std::vector<Pair>& pairs) {
    constexpr double kHighestTolerance = 0.45;
    const double expected = tolerance();
    if (expected > kHighestTolerance) {
      has_drifted_ = true;
      return std::nullopt;
    }
    Digest all;
    for (const Pair& pair : pairs) all = merge_shards(all, pair.reference);
    // Both runs may overflow under a loss scale.
    if (all.nonfinite() != 0) return std::nullopt;
    std::vector<Culprit> culprits;
    std::vector<const Pair*> wrong;
    for (const Pair& pair : pairs) {
      // One that cancels, as that of a bias before a normalisation does, is nothing but rounding.
      const double size = std::max(pair.reference.rms, pair.candidates.front().rms);
      const double error = pair.error() * std::min(1.0, size / (0.03 * all.rms + 1e-300));
      if (error > expected) {
        culprits.push_back({pair.parameter, error});
        wrong.push_back(&pair);
      } else if (error > worst_so_far_) {
        worst_so_far_ = error;
        result_.largest = {{Subject::kGradient, pair.parameter->name}, step, error};
      }
    }
    if (culprits.empty()) return std::nullopt;
    // A fault in forward also moves the gradients of the modules after it, but by less. Among ranks it may as well lie
    // in backward, and then the first trace of it counts.
    const double worst = std::ranges::max(culprits, {}, &Culprit::error).error;
    std::erase_if(culprits, [&](const Culprit& culprit) { return !has_ranks() && culprit.error < worst / 3; });
    Finding finding = blame_parameters(std::move(culprits), step, Phase::kBackward, {.expected = expected});
    finding.as<Divergence>().consequence_count = wrong.size();
    explain_gradients(finding, wrong);
    return finding;
  }

  void explain_gradients(Finding& finding, const std::vector<const Pair*>& wrong) const {
    auto& divergence = finding.as<Divergence>();
    const Pair& largest = **std::ranges::max_element(wrong, {}, [](const Pair* pair) { return pair->reference.rms; });
    const double factor = largest.candidates.front().rms / (largest.reference.rms + 1e-300);
    const auto is_scaled = [&](const Pair* pair) { return factor > 0 && pair->error(factor) < divergence.expected; };
    const auto has_nonfinite = [](const Pair* pair) { return pair->candidates.front().nonfinite() != 0; };
    if (std::ranges::any_of(wrong, has_nonfinite)) {
      divergence.cause = DivergenceCause::kNonFiniteGradients;
    } else if (auto forward = result_.steps == 1 ? judge_forward() : std::nullopt;
               forward && forward->op.id <= finding.op.id) {
      // Where the results part after the last module with a wrong gradient, that is only a consequence, and is passed
      // over.
      forward->as<Divergence>().consequences = std::move(divergence.consequences);
      forward->as<Divergence>().consequence_count = divergence.consequence_count;
      finding = std::move(*forward);
    } else if (largest.has_order && largest.candidates.size() > 1) {
      divergence.cause = DivergenceCause::kUnreduced;
    } else if (std::ranges::all_of(wrong, is_scaled)) {
      const bool are_most = 2 * wrong.size() > result_.paired_gradients;
      divergence.cause = are_most ? DivergenceCause::kAllGradientsScaled : DivergenceCause::kSomeGradientsScaled;
      divergence.number = factor;
    } else {
      divergence.cause = has_ranks() ? DivergenceCause::kGradientsOfRanks : DivergenceCause::kGradients;
    }
  }

  std::optional<Finding> judge_first_update(std::uint64_t step) const {
    constexpr double kExpected = 0.25;
    long double apart = 0;
    long double moved = 0;
    std::vector<Culprit> culprits;
    for (const Pair& pair : pairs_in(step, &ParameterStep::updated)) {
      const auto before = assemble(reference_.parameters.at(pair.parameter->name).steps.at(step).initial);
      if (before.empty() || !pair.has_order || is_brief()) continue;
      const long double own_apart = sketch_distance(pair.reference, pair.candidates.front());
      const long double own_moved = std::max(sketch_distance(before.front(), pair.reference),
                                             sketch_distance(before.front(), pair.candidates.front()));
      // The sketches' own rounding hides a smaller update, and that of the weights may lose it.
      if (own_moved < (1e-5 + 4 * rounding_) * pair.reference.l2() || own_moved == 0) continue;
      apart += own_apart * own_apart;
      moved += own_moved * own_moved;
      if (own_apart > kExpected * own_moved)
        culprits.push_back({pair.parameter, static_cast<double>(own_apart / own_moved)});
    }
    // Adam turns the noise of a few gradients into whole steps.
    if (apart <= kExpected * kExpected * moved || 2 * culprits.size() <= result_.paired_gradients) return std::nullopt;
    Finding finding = blame_parameters(std::move(culprits), step, Phase::kOptimizer,
                                       {.cause = DivergenceCause::kFirstUpdate, .expected = kExpected});
    if (candidate_.update) finding.op = *candidate_.update;
    return finding;
  }

  const GatheredParameters& reference_;
  const GatheredParameters& candidate_;
  double rounding_;
  double worst_so_far_ = 0;
  bool has_drifted_ = false;
  Comparison result_;
};

}  // namespace

Comparison compare_layouts(const GatheredParameters& reference, const GatheredParameters& candidate) {
  return LayoutComparer(reference, candidate).run();
}

}  // namespace opscope
