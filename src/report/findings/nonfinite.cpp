#include <fmt/format.h>

#include <algorithm>

#include "base/selection.h"
#include "report/findings/kinds.h"
#include "report/op_text.h"
#include "report/text.h"

namespace opscope::words {
namespace {

std::string damaged_thing(const HarmfulNonFinite& harm) {
  const auto named = [&](std::string_view kind, std::string_view unnamed) {
    return harm.damaged.name.empty() ? std::string(unnamed) : fmt::format("{} {}", kind, harm.damaged.name);
  };
  switch (harm.damage) {
    case DamageKind::kLoss: return "the loss";
    case DamageKind::kParameter: return named("parameter", "a parameter");
    case DamageKind::kOptimizerState: return named("optimizer state", "the optimizer's state");
    case DamageKind::kBuffer: return named("buffer", "a buffer");
    case DamageKind::kGradient: return named("the gradient of", "a gradient");
    case DamageKind::kException: return "the check that ended the program with an exception";
    default: return "the model's output";
  }
}

std::string damage_sentence(const OpSummary& op, const HarmfulNonFinite& harm) {
  std::string text = fmt::format("It reached {} in step {}", damaged_thing(harm), harm.damage_step);
  const std::uint64_t others = harm.damaged_parameters - (harm.damage == DamageKind::kParameter ? 1 : 0);
  if (others != 0)
    text += ", and " + counted(others, harm.damage == DamageKind::kParameter ? "other parameter" : "parameter");
  if (harm.damage_rank != op.rank) text += fmt::format(", on rank {}", harm.damage_rank);
  text += ".";
  if (harm.ranks.size() > 1) text += fmt::format(" The same line is at fault on {}.", list_ranks(harm.ranks));
  if (harm.rival)
    text += fmt::format(" Another, from {}, joined it and may be the one that mattered.", location_text(*harm.rival));
  if (harm.step_was_skipped) text += " GradScaler skipped the step, but no loss scale would cure this.";
  if (harm.steps.size() > 1) text += fmt::format(" This line did damage in {}.", list_steps(harm.steps));
  return text;
}

std::string path_text(const HarmfulNonFinite& harm, Detail detail) {
  constexpr std::size_t kHopsAtEachEnd = 3;
  const std::size_t count = harm.path.size();
  const bool is_cut = detail == Detail::kScreenful && count > 2 * kHopsAtEachEnd + 1;
  const auto is_shown = [&](std::size_t i) { return !is_cut || i < kHopsAtEachEnd || i + kHopsAtEachEnd >= count; };
  const auto op_name = [](const Hop& hop) {
    return printable(hop.place.phase == Phase::kBackward && !hop.place.node.empty() ? hop.place.node
                                                                                    : short_op_name(hop.place.name));
  };
  std::size_t place_width = 0;
  std::size_t name_width = 0;
  std::uint64_t hidden_ops = harm.omitted_ops;
  for (std::size_t i = 0; i < count; ++i) {
    if (!is_shown(i)) {
      hidden_ops += harm.path[i].ops;
      continue;
    }
    place_width = std::max(place_width, location_text(harm.path[i].place).size());
    name_width = std::max(name_width, op_name(harm.path[i]).size());
  }
  std::string text;
  for (std::size_t i = 0; i < count; ++i) {
    if (hidden_ops != 0 && i == count / 2) text += fmt::format("  ... {} more ops\n", with_commas(hidden_ops));
    if (!is_shown(i)) continue;
    const Hop& hop = harm.path[i];
    text += fmt::format("  {:{}}  {:{}}  {}{}\n", location_text(hop.place), place_width, op_name(hop), name_width,
                        hop.tensor.digest ? nonfinite_text(*hop.tensor.digest) : "no statistics",
                        hop.place.module.empty() ? "" : " in " + printable(hop.place.module));
  }
  return text;
}

std::string birth_text(const OpSummary& op, const HarmfulNonFinite& harm, Detail detail) {
  if (harm.tensor.id == 0 && op.name.empty()) return "";
  if (op.name.empty()) return fmt::format("  {}  {}\n", type_text(harm.tensor), statistics_text(harm.tensor));
  std::string text = "  " + call_text(op);
  if (!op.node.empty()) text += ", in autograd node " + printable(op.node);
  text += "\n";
  // An op that only imports or allocates memory has not looked into it.
  if (op.phase == Phase::kInput || harm.cause.kind == NonFiniteCause::kUninitialized) {
    return text + fmt::format("    {}  {}\n", type_text(harm.tensor), statistics_text(harm.tensor));
  }
  return text + tensor_table(op, "    ", detail == Detail::kScreenful ? 5 : op.inputs.size() + op.outputs.size());
}

}  // namespace

std::string headline(const OpSummary& op, const HarmfulNonFinite& harm, bool with_rank) {
  constexpr std::string_view kPhases[] = {"born in the forward pass", "born in the backward pass",
                                          "born in the optimizer", "came with the input"};
  if (harm.cause.kind == NonFiniteCause::kWatched)
    return fmt::format("{} in {} of step {}{}", nan_or_inf(harm.is_nan), damaged_thing(harm), op.step,
                       on_rank(op, with_rank));
  std::string text =
      harm.cause.is_unrecorded()
          ? fmt::format("{} born outside the recorded ops, and first seen in step {}", nan_or_inf(harm.is_nan), op.step)
          : fmt::format("{} {} of step {}", nan_or_inf(harm.is_nan), kPhases[static_cast<std::size_t>(op.phase)],
                        op.step);
  text += on_rank(op, with_rank);
  return op.module.empty() ? text : fmt::format("{}, in {}", text, module_text(op));
}

std::string story(const OpSummary& op, const HarmfulNonFinite& harm, StoryStyle style) {
  const Wording words = wording(op, harm);
  std::string text = headline(op, harm, style.with_rank) + "\n\n";
  if (const std::string birth = birth_text(op, harm, style.detail); !birth.empty())
    text += fmt::format("{}\n{}\n", source_text(op, "  "), birth);
  text += paragraph("Cause:  ", words.explanation);
  if (harm.deliberate_inf && harm.deliberate_inf->line() != nullptr) {
    const SourceFrame& line = *harm.deliberate_inf->line();
    text +=
        fmt::format("        The Inf comes from {}: {}\n", location_text(line), shortened(printable(line.source), 80));
  }
  if (harm.samples) text += samples_text(*harm.samples);
  text += paragraph("Remedy: ", words.remedy);
  if (harm.cause.kind == NonFiniteCause::kWatched && harm.ranks.size() <= 1) return text;
  if (harm.cause.kind == NonFiniteCause::kWatched)
    return text + fmt::format("\nIt has reached {}.\n", list_ranks(harm.ranks));
  return text + "\n" + paragraph("", damage_sentence(op, harm)) + path_text(harm, style.detail);
}

}  // namespace opscope::words
