#include "analysis/compare/classify/stretch_cause.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "analysis/compare/classify/wrong_weights.h"
#include "analysis/compare/expect/tolerances.h"
#include "analysis/compare/measure/arguments.h"
#include "analysis/summary.h"

namespace opscope {
namespace {

using Ops = std::vector<const Activation*>;

// The random op that an op is, or that has just made one of its inputs, as dropout makes its mask.
const OpInstance* draw_behind(const Activations& run, const Activation& activation) {
  constexpr int kMostOps = 3;
  const Trace& trace = run.trace();
  const auto drops = [&](const Scalar& scalar) {
    return trace.slot_name(*activation.op, scalar.slot).starts_with("dropout") && scalar.number() > 0;
  };
  if (activation.instance == nullptr || activation.parents.empty()) return nullptr;
  if (trace.kind(*activation.op) == OpKind::kRandom)
    return !meaning_of(run, activation).has(kAmplifies) || std::ranges::any_of(activation.op->scalars, drops)
               ? activation.instance
               : nullptr;
  const OpId entry = run[run.batches()[activation.batch].entry].op->id;
  std::vector<const Value*> inputs;
  run.run().inputs(*activation.instance, inputs);
  for (int ops = 0; ops < kMostOps; ++ops) {
    const auto made = std::ranges::find_if(inputs, [&](const Value* input) {
      return !run.find(*input) && !run.run().named().containing(*input) && run.run().producer(*input) != nullptr;
    });
    const OpInstance* const maker = made != inputs.end() ? run.run().producer(**made) : nullptr;
    if (maker == nullptr || maker->op->id < entry) break;
    if (trace.kind(*maker->op) == OpKind::kRandom) return maker;
    run.run().inputs(*maker, inputs);
  }
  return nullptr;
}

const OpInstance* first_draw(const Activations& run, const Ops& ops) {
  for (const Activation* activation : ops) {
    if (const OpInstance* draw = draw_behind(run, *activation)) return draw;
  }
  return nullptr;
}

// What the one attention among these ops multiplies its scores by, and the last op that does so.
std::optional<std::pair<double, const Activation*>> score_factor(const Activations& run, const Ops& ops) {
  const auto has_softmax = [&](const Activation* one) {
    return one->instance != nullptr && meaning_of(run, *one).has(kHasSoftmax);
  };
  const auto softmax = std::ranges::find_if(ops, has_softmax);
  if (softmax == ops.end()) return std::nullopt;
  std::pair<double, const Activation*> scale{1, *softmax};
  std::vector<const Value*> inputs;
  bool has_product = false;
  for (const Activation* one : std::span(ops.begin(), softmax + 1)) {
    if (one->instance == nullptr) continue;
    const OpMeaning& meaning = meaning_of(run, *one);
    double factor = factor_of(run.run(), *one->instance, inputs);
    const auto argument = [&](std::string_view slot, double otherwise) {
      const auto found = std::ranges::find(
          one->op->scalars, slot, [&](const Scalar& scalar) { return run.trace().slot_name(*one->op, scalar.slot); });
      return found == one->op->scalars.end() ? otherwise : found->number();
    };
    if (meaning.role == OpRole::kFusedAttention)
      factor = argument("scale", 1 / std::sqrt(static_cast<double>(one->width)));
    if (meaning.role == OpRole::kMatrixProduct) factor = argument("alpha", 1);
    has_product |= meaning.role == OpRole::kFusedAttention || meaning.role == OpRole::kMatrixProduct;
    if (factor > 0 && factor != 1) scale = {scale.first * factor, one};
  }
  return has_product ? std::optional(scale) : std::nullopt;
}

// Whether it is the product of queries and keys, or scales either, up to the last op that scales.
bool makes_scores(const Activations& run, const Activation& one, const Activation& last_scaling) {
  std::vector<const Value*> inputs;
  return &one <= &last_scaling && one.instance != nullptr && one.weights.empty() &&
         (meaning_of(run, one).role == OpRole::kMatrixProduct || factor_of(run.run(), *one.instance, inputs) > 0);
}

class StretchExplainer {
 public:
  StretchExplainer(const AnchorFlow& flow, const OpStretch& stretch)
      : flow_(flow),
        stretch_(stretch),
        anchors_(flow.anchors()),
        reference_(anchors_.reference()),
        candidate_(anchors_.candidate()),
        last_(candidate_[stretch.last]),
        theirs_(their_stretch(anchors_, stretch)) {
    for (const ActivationId id : stretch.inner) {
      const Activation& one = candidate_[id];
      // A cache has no counterpart to differ from.
      const bool fills_cache = !anchors_.tokens().is_in_place && one.is_cache;
      if (&one == &last_ || (!repeats_parent(candidate_, one) && !fills_cache && !flow.is_beyond(id)))
        ours_.push_back(&one);
    }
    if (ours_.size() > 1 && repeats_parent(candidate_, last_)) ours_.pop_back();
    std::erase_if(theirs_, [&](const Activation* one) { return repeats_parent(reference_, *one); });
  }

  Suspect run() {
    const auto is_unseen_module = [&](ActivationId id) {
      return flow_.agrees(id) && anchors_[id].tokens >= kFewestForMedian && candidate_[id].returned_by != 0;
    };
    if (std::ranges::count_if(stretch_.inner, is_unseen_module) > 1)
      return suspect_in_stretch(flow_, DivergenceCause::kRowsNotKept, last_);
    if (auto suspect = blame_weight(flow_, stretch_)) return *suspect;
    if (auto suspect = blame_entry()) return *suspect;
    if (auto suspect = blame_draw()) return *suspect;
    if (auto suspect = blame_attention()) return *suspect;
    if (auto suspect = blame_argument()) return *suspect;
    if (auto suspect = blame_omission()) return *suspect;
    return blame_first_op();
  }

 private:
  bool only_moves(const Activation& one) const { return meaning_of(candidate_, one).has(kMoves); }

  // The first op that reads the weights is given something else.
  std::optional<Suspect> blame_entry() const {
    const Activation& first = candidate_[stretch_.inner.front()];
    if (!first.parents.empty() || !stretch_.agreeing.empty() || meaning_of(candidate_, first).hides_ops())
      return std::nullopt;
    const bool brings_tokens = &first == &candidate_[candidate_.batches()[first.batch].entry];
    if (brings_tokens && (&first != &last_ || anchors_.tokens().has_same_inputs)) return std::nullopt;
    return suspect_in_stretch(flow_, brings_tokens ? DivergenceCause::kData : DivergenceCause::kOtherIndices,
                              brings_tokens ? first : last_);
  }

  std::optional<Suspect> blame_draw() const {
    const OpInstance* const theirs = first_draw(reference_, theirs_);
    const OpInstance* const ours = first_draw(candidate_, ours_);
    const auto compiled =
        std::ranges::find_if(ours_, [&](auto* one) { return meaning_of(candidate_, *one).is_compiled(); });
    const bool is_theirs_compiled =
        std::ranges::any_of(theirs_, [&](auto* one) { return meaning_of(reference_, *one).is_compiled(); });
    if (theirs != nullptr && compiled != ours_.end())
      return suspect_in_stretch(flow_, DivergenceCause::kCompiledRandom, **compiled);
    if (ours == nullptr || (theirs == nullptr && !is_theirs_compiled)) return std::nullopt;
    Suspect suspect = suspect_in_stretch(
        flow_, theirs != nullptr ? DivergenceCause::kRandom : DivergenceCause::kCompiledRandom, last_);
    suspect.instance = *ours;
    suspect.reference_instance = theirs != nullptr ? *theirs : OpInstance{};
    return suspect;
  }

  // If the scale is right, the ops up to it are no likely cause.
  std::optional<Suspect> blame_attention() {
    const auto theirs = score_factor(reference_, theirs_);
    const auto ours = score_factor(candidate_, ours_);
    if (!theirs || !ours) return std::nullopt;
    if (std::abs(theirs->first / ours->first - 1) <= kOtherAttentionScale) {
      const Activation* const kept = ours_.back();
      std::erase_if(
          ours_, [&](const Activation* one) { return one != kept && makes_scores(candidate_, *one, *ours->second); });
      std::erase_if(theirs_, [&](const Activation* one) { return makes_scores(reference_, *one, *theirs->second); });
      return std::nullopt;
    }
    Suspect suspect = suspect_in_stretch(flow_, DivergenceCause::kArgument, *ours->second);
    suspect.reference_instance = instance_of(*theirs->second);
    suspect.contrasts.push_back(
        {"attention scale", fmt::format("{:.4g}", theirs->first), fmt::format("{:.4g}", ours->first)});
    return suspect;
  }

  // Both runs have the same op there, and give it another number or switch.
  std::optional<Suspect> blame_argument() const {
    for (const Activation* ours : ours_) {
      const auto is_like = [&](const Activation* other) {
        return meaning_of(reference_, *other).name == meaning_of(candidate_, *ours).name &&
               other->width == ours->width && other->op->inputs.size() == ours->op->inputs.size();
      };
      if (ours->instance == nullptr || std::ranges::count_if(theirs_, is_like) != 1) continue;
      const Activation& theirs = **std::ranges::find_if(theirs_, is_like);
      const auto differences = differing_arguments(reference_.run(), *theirs.instance, candidate_.run(),
                                                   *ours->instance, 1, kArgumentRounding);
      const auto is_switch = [&](const ArgumentDifference& difference) {
        return std::ranges::any_of(ours->op->scalars, [&](const Scalar& scalar) {
          return scalar.kind == ScalarKind::kBool &&
                 candidate_.trace().slot_name(*ours->op, scalar.slot) == difference.slot;
        });
      };
      const bool is_attention = meaning_of(candidate_, *ours).role == OpRole::kFusedAttention;
      if (std::ranges::none_of(differences,
                               [&](const auto& one) {
                                 return one.is_setting ||
                                        (is_attention && anchors_.tokens().is_in_place && is_switch(one));
                               }) ||
          (ours != ours_.front() && !is_attention))
        continue;
      Suspect suspect = suspect_in_stretch(flow_, DivergenceCause::kArgument, *ours);
      suspect.reference_instance = *theirs.instance;
      return suspect;
    }
    return std::nullopt;
  }

  // The ops by which the reference goes on to change a tensor, element by element, with results that no one else has.
  Ops unshared_changes(const Activation& start) const {
    Ops chain;
    for (const Activation* at = &start; at != nullptr;) {
      const Activation* next = nullptr;
      for (const Reader& reader : readers_of(reference_, *at)) {
        const bool keeps_shape =
            reader.activation->width == start.width && reference_.trace().element_count(*reader.activation->value) ==
                                                           reference_.trace().element_count(*start.value);
        const OpMeaning& meaning = meaning_of(reference_, *reader.activation);
        if (next == nullptr && keeps_shape && std::ranges::binary_search(theirs_, reader.activation) &&
            !meaning.has(kMoves) && meaning.role != OpRole::kFusedAttention &&
            (meaning.role != OpRole::kMatrixProduct || !reader.activation->weights.empty()))
          next = reader.activation;
      }
      if (next != nullptr) chain.push_back(next);
      at = next;
    }
    return chain;
  }

  // The candidate goes on with a tensor at once, where the reference first changes it.
  std::optional<Suspect> blame_omission() const {
    for (const ActivationId id : stretch_.agreeing | std::views::reverse) {
      const Ops changes = unshared_changes(*anchors_[id].partner);
      std::vector<Reader> readers = readers_of(candidate_, candidate_[id]);
      std::erase_if(readers, [&](const Reader& one) {
        return !std::ranges::binary_search(stretch_.inner, candidate_.id_of(*one.activation));
      });
      if (changes.empty() || readers.empty() || anchors_.is_claimed(*changes.front())) continue;
      const Activation& reader = *readers.front().activation;
      const OpMeaning& meaning = meaning_of(candidate_, reader);
      const auto same =
          std::ranges::find(changes, meaning.name, [&](auto* one) { return meaning_of(reference_, *one).name; });
      const bool projects = meaning.autocast == AutocastRule::kNarrows;
      const bool both_project = projects && meaning_of(reference_, *changes.front()).autocast == AutocastRule::kNarrows;
      const bool may_stand_for_them =
          meaning.hides_ops() || both_project ||
          (same == changes.end() && !only_moves(reader) && !projects && reader.width == candidate_[id].width);
      if (same == changes.begin() || may_stand_for_them) continue;
      const Activation* maker = &candidate_[id];
      while ((repeats_parent(candidate_, *maker) || meaning_of(candidate_, *maker).role == OpRole::kCopy) &&
             !maker->parents.empty())
        maker = &candidate_[maker->parents.back()];
      Suspect suspect = suspect_in_stretch(flow_, DivergenceCause::kOmittedOps, *maker);
      suspect.reference_instance = instance_of(*changes.front());
      suspect.contrasts.push_back(
          {"next ops", names_of(reference_, {changes.begin(), same}), std::string(meaning.name)});
      return suspect;
    }
    return std::nullopt;
  }

  static std::string names_of(const Activations& run, const Ops& ops) {
    std::vector<std::string_view> names;
    for (const Activation* one : ops) names.push_back(meaning_of(run, *one).name);
    return op_names_text(names);
  }

  Suspect blame_first_op() const {
    const Trace& trace = candidate_.trace();
    // The reference's own last op is no suspect, if the candidate has anything else.
    std::set<FrameId> lines;
    const bool ends_alike =
        !theirs_.empty() && meaning_of(reference_, *theirs_.back()).name == meaning_of(candidate_, *ours_.back()).name;
    for (const Activation* one : ours_) {
      if (one != ours_.back() || !ends_alike) lines.insert(line_of(trace, *one->op));
    }
    const auto cause = lines.size() > 1 ? DivergenceCause::kSomewhereInStretch : DivergenceCause::kComputation;
    Suspect suspect = suspect_in_stretch(flow_, cause, *ours_.front());
    if (suspect.reference_instance.op == nullptr && !theirs_.empty())
      suspect.reference_instance = instance_of(*theirs_.front());
    Contrast ops{"ops", names_of(reference_, theirs_), names_of(candidate_, ours_)};
    if (ops.reference != ops.candidate) {
      suspect.contrasts.push_back(std::move(ops));
    } else {
      suspect.cause = DivergenceCause::kOtherInputs;
    }
    return suspect;
  }

  const AnchorFlow& flow_;
  const OpStretch& stretch_;
  const Anchors& anchors_;
  const Activations& reference_;
  const Activations& candidate_;
  const Activation& last_;
  Ops theirs_;  // these two compute something, and are in order
  Ops ours_;
};

}  // namespace

std::optional<Suspect> explain_stretch(const AnchorFlow& flow, const Quantization& quantization) {
  const auto& stretch = flow.stretch();
  if (auto suspect = blame_quantization(flow, quantization)) return suspect;
  return stretch ? std::optional(StretchExplainer(flow, *stretch).run()) : std::nullopt;
}

}  // namespace opscope
