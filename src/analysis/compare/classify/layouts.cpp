#include "analysis/compare/classify/layouts.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "analysis/compare/classify/gradient_cause.h"
#include "analysis/compare/expect/tolerances.h"

namespace opscope {
namespace {

using Part = std::vector<HeldShard> ParameterStep::*;

// Each replica if the ranks hold it whole, or else its shards taken together.
std::vector<Digest> assemble(const std::vector<HeldShard>& shards) {
  std::vector<Digest> wholes;
  std::map<std::vector<std::int64_t>, const Digest*> by_offset;
  for (const HeldShard& shard : shards) {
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
Digest pooled(const std::vector<HeldShard>& shards) {
  Digest whole;
  for (const HeldShard& shard : shards) {
    for (std::size_t copy = 0; copy < shard.ranks.size(); ++copy) whole = merge_shards(whole, shard.digest);
  }
  return whole;
}

using Pair = ParameterPair;

std::optional<Pair> pair_up(const ParameterHistory& parameter, const std::vector<HeldShard>& theirs,
                            const std::vector<HeldShard>& ours) {
  const std::vector<Digest> references = assemble(theirs);
  std::vector<Digest> candidates = assemble(ours);
  if (references.empty() || candidates.empty() || references.front().count == 0) return std::nullopt;
  if (references.front().count == candidates.front().count)
    return Pair{parameter.name, parameter.user.id, references.front(), std::move(candidates)};
  const Digest reference = pooled(theirs);
  const Digest candidate = pooled(ours);
  const auto [fewer, more] = std::minmax(reference.count, candidate.count);
  if (fewer == 0 || more % fewer != 0) return std::nullopt;
  return Pair{parameter.name, parameter.user.id, reference, {candidate}, false};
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
      if (!gradients_.has_drifted(rounding_)) add_readings(step, gradients);
      auto finding = judge_step(step, gradients, drift);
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
  std::optional<Finding> judge_step(std::uint64_t step, const std::vector<Pair>& gradients,
                                    const std::optional<Finding>& drift) {
    if (auto finding = judge_weights(step)) return finding;
    if (drift && drift->op.step <= step) return judge_forward().value_or(*drift);
    if (auto finding = judge_gradients(step, gradients)) return finding;
    return judge_first_update(step);
  }

  bool is_brief() const { return reference_.is_brief || candidate_.is_brief; }
  bool is_covered() const {
    return !is_brief() && result_.paired_gradients != 0 && 10 * result_.paired_gradients >= 9 * result_.gradients;
  }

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

  const ParameterHistory& history_of(const Pair& pair) const {
    return candidate_.parameters.at(std::string(pair.name));
  }

  std::optional<Finding> judge_weights(std::uint64_t step) const {
    const double expected = result_.steps <= 1 ? same_weight_room(rounding_) : gradients_.room(rounding_);
    std::vector<Culprit> culprits;
    for (const Pair& pair : pairs_in(step, &ParameterStep::initial)) {
      if (pair.error() > expected) culprits.push_back({&history_of(pair), pair.error()});
    }
    if (culprits.empty()) return std::nullopt;
    return blame_parameters(std::move(culprits), step, Phase::kForward,
                            {.cause = DivergenceCause::kInitialWeights, .expected = expected});
  }

  // The mean square of a line's results is the same however they are split into batches and shards. Partial sums are
  // an exception, so the fault is where the results part for good.
  std::optional<Finding> judge_forward() const {
    std::vector<std::pair<const LineResults*, double>> lines;
    for (const auto& [key, ours] : candidate_.activations) {
      const auto theirs = reference_.activations.find(key);
      if (theirs == reference_.activations.end()) continue;
      const auto rms = [](const LineResults& line) {
        return Digest{.rms = static_cast<double>(std::sqrt(line.squares / line.count))};
      };
      lines.emplace_back(&ours, relative_error(rms(theirs->second), rms(ours), false));
    }
    std::ranges::sort(lines, {}, [](const auto& line) { return line.first->op.id; });
    const double expected = same_weight_room(rounding_ / 2);
    // A norm can agree by chance, and after a normalisation always does.
    constexpr std::ptrdiff_t kMostAgreeing = 4;
    auto first = lines.end();
    for (auto line = lines.end(); line != lines.begin() && first - line < kMostAgreeing;) {
      if ((--line)->second > expected) first = line;
    }
    if (first == lines.end() || lines.back().second <= expected) return std::nullopt;
    return Finding{first->first->op,
                   Divergence{.cause = DivergenceCause::kBatchResults, .error = first->second, .expected = expected}};
  }

  std::optional<Finding> judge_gradients(std::uint64_t step, const std::vector<Pair>& pairs) {
    has_drifted_ = gradients_.has_drifted(rounding_);
    const auto wrong = gradients_.judge(step, pairs, rounding_);
    result_.largest = gradients_.largest();
    if (!wrong) return std::nullopt;
    Finding finding{history_of(*wrong->culprits.front().pair).user,
                    explain_gradients(*wrong, step, pairs.size(), true)};
    finding.op.step = step;
    finding.op.phase = Phase::kBackward;
    auto& divergence = finding.as<Divergence>();
    auto forward =
        result_.steps == 1 && divergence.cause != DivergenceCause::kNonFiniteGradients ? judge_forward() : std::nullopt;
    // Where the results part after the last module with a wrong gradient, that is only a consequence.
    if (!forward || forward->op.id > finding.op.id) return finding;
    forward->as<Divergence>().consequences = std::move(divergence.consequences);
    forward->as<Divergence>().consequence_count = divergence.consequence_count;
    return forward;
  }

  // For the verdict's first lines.
  void add_readings(std::uint64_t step, const std::vector<Pair>& pairs) {
    long double apart = 0;
    long double all = 0;
    for (const Pair& pair : pairs) {
      const long double norm = std::max(pair.reference.l2(), pair.candidates.front().l2());
      apart += std::pow(norm * pair.error(), 2);
      all += norm * norm;
    }
    const double error = all > 0 ? static_cast<double>(std::sqrt(apart / all)) : 0;
    EndReading& reading = result_.ends.readings[EndKind::kGradients];
    if (error >= reading.difference.error)
      reading = {{{Subject::kAllGradients}, step, error}, gradients_.room(rounding_)};
  }

  std::optional<Finding> judge_first_update(std::uint64_t step) const {
    long double apart = 0;
    long double moved = 0;
    std::vector<Culprit> culprits;
    for (const Pair& pair : pairs_in(step, &ParameterStep::updated)) {
      const auto before = assemble(reference_.parameters.at(history_of(pair).name).steps.at(step).initial);
      if (before.empty() || !pair.has_order || is_brief()) continue;
      const long double own_apart = sketch_distance(pair.reference, pair.candidates.front());
      const long double own_moved = std::max(sketch_distance(before.front(), pair.reference),
                                             sketch_distance(before.front(), pair.candidates.front()));
      // The sketches' own rounding hides a smaller update, and that of the weights may lose it.
      if (own_moved < same_weight_room(rounding_) * pair.reference.l2() || own_moved == 0) continue;
      apart += own_apart * own_apart;
      moved += own_moved * own_moved;
      if (own_apart > kFirstUpdateRoom * own_moved)
        culprits.push_back({&history_of(pair), static_cast<double>(own_apart / own_moved)});
    }
    // Adam turns the noise of a few gradients into whole steps.
    if (apart <= kFirstUpdateRoom * kFirstUpdateRoom * moved || 2 * culprits.size() <= result_.paired_gradients)
      return std::nullopt;
    Finding finding = blame_parameters(std::move(culprits), step, Phase::kOptimizer,
                                       {.cause = DivergenceCause::kFirstUpdate, .expected = kFirstUpdateRoom});
    if (candidate_.update) finding.op = *candidate_.update;
    return finding;
  }

  const GatheredParameters& reference_;
  const GatheredParameters& candidate_;
  double rounding_;
  GradientJudge gradients_;
  bool has_drifted_ = false;
  Comparison result_;
};

}  // namespace

Comparison compare_layouts(const GatheredParameters& reference, const GatheredParameters& candidate) {
  return LayoutComparer(reference, candidate).run();
}

}  // namespace opscope
