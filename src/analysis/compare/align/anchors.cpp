#include "analysis/compare/align/anchors.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "analysis/compare/align/activation_meter.h"
#include "analysis/compare/align/final_results.h"
#include "analysis/compare/expect/tolerances.h"

namespace opscope {

// Sites are paired once, by a few tokens, and then each of their activations is measured.
class AnchorFinder {
 public:
  explicit AnchorFinder(Anchors& result)
      : result_(result),
        reference_(result.reference_),
        candidate_(result.candidate_),
        meter_(reference_, candidate_, result.tokens_),
        partners_(candidate_.sites().size()),
        earliest_(partners_.size()) {}

  void run() {
    index_reference();
    for (std::uint32_t site = 0; site < partners_.size(); ++site) pair_site(site);
    drop_lookalikes();
    const std::vector<bool> is_end = find_ends();
    result_.is_claimed_.resize(reference_.sites().size());
    for (const Activation& ours : candidate_.all()) {
      const Partner& partner = partners_[ours.site];
      Anchor& anchor = result_.anchors_.emplace_back();
      if (partner.site == kNone) continue;
      const ActivationSite& theirs = reference_.sites()[partner.site];
      anchor = meter_.measure(ours, theirs);
      if (anchor.partner == nullptr && is_end[ours.site]) anchor = meter_.measure_by_nearest_rows(ours, theirs);
      // A part of a tensor is no more wrong than the whole, so one that is far off has met another part.
      const double most = ours.instance == nullptr && ours.width != candidate_[ours.parents.front()].width
                              ? kLargeError
                              : kRelatedError;
      if (!partner.is_certain && !is_end[ours.site] && anchor.error > most) anchor = {};
      anchor.is_certain = partner.is_certain;
      anchor.is_end = is_end[ours.site] && anchor.partner != nullptr;
      if (anchor.partner != nullptr) result_.is_claimed_[partner.site] = true;
    }
    if (const auto result = pair_final_results(reference_, candidate_, result_.tokens_.counts))
      result_.anchors_[result->first] = result->second;
  }

 private:
  struct Partner {
    std::uint32_t site = kNone;
    double error = std::numeric_limits<double>::infinity();
    bool is_certain = false;
  };

  static const Activation& first_of(const Activations& run, std::uint32_t site) {
    return run[run.sites()[site].members.front()];
  }

  using Layer = std::pair<std::string_view, std::string_view>;

  // A layer that has been replaced by another, as in quantizing, keeps its path and its op.
  static Layer layer_of(const Activations& run, const Activation& one) {
    return {run.trace().text(run.trace().modules[one.returned_by].path), run.trace().meaning(*one.op).name};
  }

  void index_reference() {
    for (std::uint32_t site = 0; site < reference_.sites().size(); ++site) {
      const Activation& theirs = first_of(reference_, site);
      by_key_[reference_.sites()[site].key] = site;
      if (!theirs.weights.empty()) by_layer_.try_emplace(layer_of(reference_, theirs), site);
      by_width_[theirs.width].push_back(site);
      // An op that is a whole layer has no counterpart at each of its weights.
      constexpr std::size_t kMostWeights = 3;
      for (const WeightUse& use :
           std::span(theirs.weights).first(theirs.weights.size() > kMostWeights ? 0 : theirs.weights.size())) {
        if (const NamedPair* pair = result_.named_.of_reference(use.named)) by_weight_[pair].push_back(site);
      }
    }
  }

  // A fault may spare the first batch or the last, so the better of the two decides.
  Partner probe(std::uint32_t site, std::uint32_t their_site, bool is_certain) const {
    constexpr std::size_t kProbedTokens = 6;
    constexpr std::size_t kProbedMembers = 3;
    const std::vector<ActivationId>& members = candidate_.sites()[site].members;
    const ActivationSite& theirs = reference_.sites()[their_site];
    Partner partner{their_site, std::numeric_limits<double>::infinity(), is_certain};
    for (std::size_t i = 0; i < std::min(members.size(), kProbedMembers); ++i) {
      const Activation& ours = candidate_[i + 1 == kProbedMembers ? members.back() : members[i]];
      const Anchor anchor = meter_.measure(ours, theirs, kProbedTokens);
      if (anchor.partner != nullptr) partner.error = std::min(partner.error, anchor.error);
    }
    return partner;
  }

  // Those that read the same weight, or stand in the same place of the same code.
  Partner certain_partner(std::uint32_t site) const {
    constexpr std::size_t kMostTried = 64;
    const Activation& ours = first_of(candidate_, site);
    Partner best;
    const auto consider = [&](std::uint32_t other) {
      const Activation& theirs = first_of(reference_, other);
      if (theirs.width != ours.width) return;
      if (const Partner partner = probe(site, other, true); best.site == kNone || partner.error < best.error)
        best = partner;
    };
    if (const auto found = by_key_.find(candidate_.sites()[site].key); found != by_key_.end()) consider(found->second);
    const auto layer = by_layer_.find(layer_of(candidate_, ours));
    if (layer != by_layer_.end() && ours.returned_by != 0 && !ours.weights.empty()) consider(layer->second);
    for (const WeightUse& use : ours.weights) {
      const auto found = by_weight_.find(result_.named_.of_candidate(use.named));
      if (found == by_weight_.end()) continue;
      for (const std::uint32_t other : found->second | std::views::take(kMostTried)) consider(other);
    }
    return best;
  }

  // Both programs compute a model in about the same order, so the search stays near the last site that agreed.
  Partner nearest_partner(std::uint32_t site) const {
    constexpr std::ptrdiff_t kBehind = 24;
    constexpr std::ptrdiff_t kAhead = 96;
    Partner best;
    const auto found = by_width_.find(first_of(candidate_, site).width);
    if (found == by_width_.end()) return best;
    const auto others =
        std::ranges::subrange(std::ranges::lower_bound(found->second, earliest_[site]), found->second.end());
    const auto middle = std::ranges::lower_bound(others, cursor_) - others.begin();
    for (auto at = std::max<std::ptrdiff_t>(0, middle - kBehind);
         at < std::min(others.end() - others.begin(), middle + kAhead); ++at) {
      const Partner partner = probe(site, others[at], false);
      if (partner.error < std::min(best.error, kRelatedError)) best = partner;
    }
    return best;
  }

  void pair_site(std::uint32_t site) {
    for (const ActivationId parent : first_of(candidate_, site).parents)
      earliest_[site] = std::max(earliest_[site], earliest_[candidate_[parent].site]);
    Partner partner = certain_partner(site);
    if (partner.error > kSmallError) {
      const Partner nearest = nearest_partner(site);
      const bool is_far_better = nearest.error < std::min(kSmallError, partner.error / 4);
      if (nearest.site != kNone && (std::isinf(partner.error) || is_far_better)) partner = nearest;
    }
    partners_[site] = partner;
    if (partner.is_certain && !first_of(candidate_, site).weights.empty()) earliest_[site] = partner.site;
    if (partner.site != kNone && (partner.is_certain || partner.error < kSmallError)) cursor_ = partner.site;
  }

  // What is made from a tensor is often like it, and no counterpart of what that tensor's counterpart is.
  void drop_lookalikes() {
    std::vector<double> least(reference_.sites().size(), HUGE_VAL);
    for (const Partner& partner : partners_) {
      if (partner.site != kNone) least[partner.site] = std::min(least[partner.site], partner.error);
    }
    for (Partner& partner : partners_) {
      if (partner.site != kNone && !partner.is_certain &&
          partner.error > std::max(kSmallError, kSurvivalMargin * least[partner.site]))
        partner = {};
    }
  }

  static std::vector<std::uint32_t> output_sites(const Activations& run) {
    std::vector<std::uint32_t> sites;
    for (const Activation& activation : run.all()) {
      if (activation.is_output && std::ranges::count(sites, activation.site) == 0) sites.push_back(activation.site);
    }
    return sites;
  }

  // Either may return more than the other, such as a pooled output after the hidden states.
  std::vector<bool> returned_by_both() const {
    std::vector<bool> found(partners_.size());
    for (std::uint32_t site = 0; site < partners_.size(); ++site) {
      const Partner& partner = partners_[site];
      const Activation& ours = first_of(candidate_, site);
      found[site] = partner.site != kNone && first_of(reference_, partner.site).is_returned &&
                    (ours.is_output || (ours.is_returned && partner.is_certain));
    }
    return found;
  }

  // An output of the reference is held against the candidate's site that is most like it, or else against its output.
  std::vector<bool> find_ends() {
    std::vector<bool> is_end = returned_by_both();
    const std::vector<std::uint32_t> outputs = output_sites(candidate_);
    for (const std::uint32_t theirs : output_sites(reference_)) {
      Partner best;
      std::uint32_t chosen = kNone;
      for (std::uint32_t site = 0; site < partners_.size(); ++site) {
        if (partners_[site].site != theirs) continue;
        if (chosen == kNone || partners_[site].error <= best.error)
          std::tie(chosen, best) = std::pair(site, partners_[site]);
      }
      // A cast or a copy of it may have been paired in its place.
      for (const std::uint32_t ours : outputs | std::views::reverse) {
        if (is_end[ours] || first_of(candidate_, ours).width != first_of(reference_, theirs).width) continue;
        const Partner partner = probe(ours, theirs, true);
        const bool is_free = theirs == output_sites(reference_).back() && ours == outputs.back();
        if (chosen == kNone ? is_free || partner.error < kSmallError
                            : partner.error <= 2 * best.error || partners_[ours].site == theirs) {
          partners_[ours] = partner;
          is_end[ours] = true;
          chosen = ours;
          best = partner;
        }
      }
      if (chosen != kNone) is_end[chosen] = true;
    }
    return is_end;
  }

  Anchors& result_;
  const Activations& reference_;
  const Activations& candidate_;
  ActivationMeter meter_;
  std::vector<Partner> partners_;  // of the candidate's sites
  // A residual stream stays much the same, but what has passed a weight is no counterpart of what comes before that.
  std::vector<std::uint32_t> earliest_;
  std::unordered_map<std::uint64_t, std::uint32_t> by_key_;
  std::unordered_map<std::uint64_t, std::vector<std::uint32_t>> by_width_;
  std::unordered_map<const NamedPair*, std::vector<std::uint32_t>> by_weight_;
  std::map<Layer, std::uint32_t> by_layer_;
  std::uint32_t cursor_ = 0;
};

Anchors::Anchors(const Activations& reference, const Activations& candidate, const NamedPairs& named)
    : reference_(reference), candidate_(candidate), named_(named), tokens_(pair_tokens(reference, candidate)) {
  AnchorFinder(*this).run();
}

std::optional<double> Anchors::error_between(const Activation& theirs, const Activation& ours) const {
  const Anchor anchor = ActivationMeter(reference_, candidate_, tokens_).measure(ours, reference_.sites()[theirs.site]);
  return anchor.partner != nullptr ? std::optional(anchor.error) : std::nullopt;
}

std::vector<TokenError> Anchors::token_errors(ActivationId id) const {
  if (anchors_[id].partner == nullptr) return {};
  return ActivationMeter(reference_, candidate_, tokens_)
      .token_errors(candidate_[id], reference_.sites()[anchors_[id].partner->site], ActivationMeter::kAllTokens);
}

}  // namespace opscope
