#include "report/findings/broken_law.h"

#include <fmt/core.h>

#include "report/findings/kinds.h"
#include "report/op_text.h"
#include "report/text.h"

namespace opscope {
namespace {

words::LawText text_of(const OpSummary& op, const BrokenLaw& law) {
  return law.spike ? words::text_of_spike(op, law, *law.spike) : words::text_of_breach(op, law);
}

}  // namespace

std::span<const std::string_view> ignorable_kinds() {
  static constexpr std::string_view kKinds[] = {"no_gradient",  "no_update",      "lost_gradient", "stale_gradient",
                                                "still_scaled", "clipping",       "untrained",     "replicas_differ",
                                                "same_data",    "zero_rate",      "rounded_away",  "recomputation",
                                                "broadcast",    "double_softmax", "label_shift",   "label_leak",
                                                "same_batch",   "eval_mode",      "spike",         "dead_layer"};
  return kKinds;
}

LawName name_of(Law law) {
  constexpr LawName kNames[] = {{"gradients", "the use of gradients"},
                                {"parameters", "untrained parameters"},
                                {"updates", "the size of updates"},
                                {"recomputation", "recomputation"},
                                {"replicas", "replicas"},
                                {"batches", "repeated batches"},
                                {"mode", "eval mode"},
                                {"loss", "the loss's inputs"},
                                {"spikes", "spikes"}};
  return kNames[static_cast<std::size_t>(law)];
}

std::string_view related_label(Breach breach) {
  using enum Breach;
  switch (breach) {
    case kClearedBeforeStep:
    case kClearedBetweenPasses:
    case kNeverCleared: return "The update is at";
    case kStepBeforeBackward: return "Backward is at";
    case kOtherLoss: return "The other backward is at";
    case kDrawsAgain:
    case kRecomputedDifferently: return "The first activation to differ is at";
    case kSoftmaxTwice:
    case kSigmoidTwice:
    case kProbabilitiesAsLogs:
    case kSeesLabels: return "The loss is at";
    case kShiftedTwice: return "The last shift is at";
    case kLeftInEvaluation:
    case kNeverInTraining: return "The model is called at";
    default: return "The optimizer was built at";
  }
}

namespace words {

Wording wording(const OpSummary& op, const BrokenLaw& law) {
  LawText text = text_of(op, law);
  return {text.kind, text.cause, std::move(text.explanation), std::move(text.remedy)};
}

std::string headline(const OpSummary& op, const BrokenLaw& law, bool with_rank) {
  std::string text = printable(text_of(op, law).headline);
  if (law.spike) return text;
  const std::string ranks = with_rank && !law.ranks.empty() ? " on " + list_ranks(law.ranks) : "";
  return fmt::format("{}{}, from step {}", text, ranks, op.step);
}

std::string story(const OpSummary& op, const BrokenLaw& law, StoryStyle style) {
  std::string text = headline(op, law, style.with_rank) + "\n\n";
  if (!law.parameters.empty()) text += paragraph("  ", parameter_list(law.parameters)) + "\n";
  if (!op.stack.empty()) text += source_text(op, "  ") + "\n";
  if (law.related && law.related->line() != nullptr && !is_same_line(*law.related, op))
    text += fmt::format("{}:\n\n{}\n", related_label(law.breach), source_text(*law.related, "  "));
  return text + cause_and_remedy(wording(op, law)) + (law.samples ? samples_text(*law.samples) : "");
}

}  // namespace words
}  // namespace opscope
