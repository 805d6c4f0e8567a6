#include <fmt/core.h>

#include <algorithm>

#include "base/selection.h"
#include "report/crash_report.h"
#include "report/diagnosis_report.h"
#include "report/flow_report.h"
#include "report/op_text.h"
#include "report/stall_report.h"
#include "report/text.h"

namespace opscope {
namespace {

constexpr std::string_view kHarmlessReasons[] = {
    "an overflow that a lower loss scale cures",
    "the program repaired the gradient or skipped the update",
    "it reached a loss that was never used for backward",
    "the program read or kept it, and what it is used for cannot be seen",
    "it reached no training loss, parameter or model output",
    "uninitialised memory that was never used",
    "written on purpose",
};

std::string_view flaw_name(bool is_nan) { return is_nan ? "NaN" : "Inf"; }

std::string headline(const Finding& finding, const Diagnosis& diagnosis) {
  constexpr std::string_view kPhases[] = {"in the forward pass", "in the backward pass", "in the optimizer",
                                          "with the input"};
  const OpSummary& op = finding.op;
  std::string text =
      fmt::format("{} {} {} of step {}", flaw_name(finding.is_nan), op.phase == Phase::kInput ? "came" : "born",
                  kPhases[static_cast<std::size_t>(op.phase)], op.step);
  if (finding.cause.id == "not_recorded")
    text =
        fmt::format("{} born outside the recorded ops, and first seen in step {}", flaw_name(finding.is_nan), op.step);
  if (diagnosis.processes > 1 || op.rank != 0) text += fmt::format(" on rank {}", op.rank);
  return op.module.empty() ? text : fmt::format("{}, in {}", text, module_text(op));
}

std::string damaged_thing(const Finding& finding) {
  const auto named = [&](std::string_view kind, std::string_view unnamed) {
    return finding.damaged.name.empty() ? std::string(unnamed) : fmt::format("{} {}", kind, finding.damaged.name);
  };
  switch (finding.damage) {
    case DamageKind::kLoss: return "the loss";
    case DamageKind::kParameter: return named("parameter", "a parameter");
    case DamageKind::kOptimizerState: return named("optimizer state", "the optimizer's state");
    case DamageKind::kBuffer: return named("buffer", "a buffer");
    case DamageKind::kGradient: return named("the gradient of", "a gradient");
    case DamageKind::kException: return "the check that ended the program with an exception";
    default: return "the model's output";
  }
}

std::string damage_sentence(const Finding& finding) {
  std::string text = fmt::format("It reached {} in step {}", damaged_thing(finding), finding.damage_step);
  const std::uint64_t others = finding.damaged_parameters - (finding.damage == DamageKind::kParameter ? 1 : 0);
  if (others != 0)
    text += ", and " + counted(others, finding.damage == DamageKind::kParameter ? "other parameter" : "parameter");
  if (finding.damage_rank != finding.op.rank) text += fmt::format(", on rank {}", finding.damage_rank);
  text += ".";
  if (finding.ranks.size() > 1) text += fmt::format(" The same line is at fault on {}.", list_ranks(finding.ranks));
  if (finding.rival)
    text +=
        fmt::format(" Another, from {}, joined it and may be the one that mattered.", location_text(*finding.rival));
  if (finding.step_was_skipped) text += " GradScaler skipped the step, but no loss scale would cure this.";
  if (finding.steps.size() > 1) text += fmt::format(" This line did damage in {}.", list_steps(finding.steps));
  return text;
}

std::string path_text(const Finding& finding, Detail detail) {
  constexpr std::size_t kHopsAtEachEnd = 3;
  const std::size_t count = finding.path.size();
  const bool is_cut = detail == Detail::kScreenful && count > 2 * kHopsAtEachEnd + 1;
  const auto is_shown = [&](std::size_t i) { return !is_cut || i < kHopsAtEachEnd || i + kHopsAtEachEnd >= count; };
  const auto op_name = [](const Hop& hop) {
    return printable(hop.place.phase == Phase::kBackward && !hop.place.node.empty() ? hop.place.node
                                                                                    : short_op_name(hop.place.name));
  };
  std::size_t place_width = 0;
  std::size_t name_width = 0;
  std::uint64_t hidden_ops = finding.omitted_ops;
  for (std::size_t i = 0; i < count; ++i) {
    if (!is_shown(i)) {
      hidden_ops += finding.path[i].ops;
      continue;
    }
    place_width = std::max(place_width, location_text(finding.path[i].place).size());
    name_width = std::max(name_width, op_name(finding.path[i]).size());
  }
  std::string text;
  for (std::size_t i = 0; i < count; ++i) {
    if (hidden_ops != 0 && i == count / 2) text += fmt::format("  ... {} more ops\n", with_commas(hidden_ops));
    if (!is_shown(i)) continue;
    const Hop& hop = finding.path[i];
    text += fmt::format("  {:{}}  {:{}}  {}{}\n", location_text(hop.place), place_width, op_name(hop), name_width,
                        hop.tensor.digest ? flaws_text(*hop.tensor.digest) : "no statistics",
                        hop.place.module.empty() ? "" : " in " + printable(hop.place.module));
  }
  return text;
}

std::string op_text(const Finding& finding, Detail detail) {
  const OpSummary& op = finding.op;
  if (finding.tensor.id == 0 && op.name.empty()) return "";
  if (op.name.empty()) return fmt::format("  {}  {}\n", type_text(finding.tensor), statistics_text(finding.tensor));
  std::string text = "  " + call_text(op);
  if (!op.node.empty()) text += ", in autograd node " + printable(op.node);
  text += "\n";
  // An op that only imports or allocates memory has not looked into it.
  if (op.phase == Phase::kInput || finding.cause.id == "uninitialized") {
    return text + fmt::format("    {}  {}\n", type_text(finding.tensor), statistics_text(finding.tensor));
  }
  return text + tensor_table(op, "    ", detail == Detail::kScreenful ? 5 : op.inputs.size() + op.outputs.size());
}

std::string story(const Finding& finding, const Diagnosis& diagnosis, Detail detail) {
  std::string text = headline(finding, diagnosis) + "\n\n";
  if (const std::string op = op_text(finding, detail); !op.empty())
    text += fmt::format("{}\n{}\n", source_text(finding.op, "  "), op);
  text += paragraph("Cause:  ", finding.cause.explanation);
  if (finding.deliberate_inf && finding.deliberate_inf->line() != nullptr) {
    const SourceFrame& line = *finding.deliberate_inf->line();
    text +=
        fmt::format("        The Inf comes from {}: {}\n", location_text(line), shortened(printable(line.source), 80));
  }
  text += paragraph("Remedy: ", finding.cause.remedy);
  return text + "\n" + paragraph("", damage_sentence(finding)) + path_text(finding, detail);
}

std::string later_findings(const Diagnosis& diagnosis, Detail detail) {
  std::string text;
  for (const Finding& finding : std::span(diagnosis.findings).subspan(1)) {
    text += detail == Detail::kEverything
                ? "\nAlso: " + story(finding, diagnosis, detail)
                : fmt::format("  {}: {}\n", location_text(finding.op), headline(finding, diagnosis));
  }
  return text.empty() || detail == Detail::kEverything ? text : "\nOther damage (--all tells each story):\n" + text;
}

std::string harmless_text(const Diagnosis& diagnosis, Detail detail) {
  if (diagnosis.harmless.empty()) return "";
  const std::size_t most = detail == Detail::kEverything ? diagnosis.harmless.size()
                           : diagnosis.findings.empty()  ? 8
                                                         : 0;
  const std::string places = counted(diagnosis.harmless.size(), "line");
  if (most == 0)
    return fmt::format("\nIn earlier steps, {} made NaN or Inf without harm (--all lists them).\n", places);
  std::string text = fmt::format("\n{} made NaN or Inf without {}:\n", places,
                                 diagnosis.has_unfollowed_nan() ? "harm that could be seen" : "harm");
  for (const Harmless& entry : std::span(diagnosis.harmless).first(std::min(most, diagnosis.harmless.size()))) {
    text += fmt::format("  {}  {} from {} in {}: {}\n", location_text(entry.place), flaw_name(entry.is_nan),
                        printable(short_op_name(entry.place.name)), list_steps(entry.steps),
                        kHarmlessReasons[static_cast<std::size_t>(entry.reason)]);
  }
  return diagnosis.harmless.size() > most ? text + "  ... (--all lists the rest)\n" : text;
}

// Each part begins with an empty line.
std::string flow_text(const Diagnosis& diagnosis, Detail detail) {
  const bool with_rank = diagnosis.processes > 1;
  std::string stories = diagnosis.stall ? "\n" + stall_story(*diagnosis.stall) : "";
  if (diagnosis.crash && diagnosis.crash_is_finding()) stories += "\n" + crash_story(*diagnosis.crash, with_rank);
  std::string others;
  for (const FlowFinding& finding : diagnosis.flow.findings) {
    if (detail == Detail::kEverything || (stories.empty() && diagnosis.findings.empty())) {
      stories += "\n" + flow_story(finding, with_rank);
    } else {
      others += fmt::format("  {}: {}\n", location_text(finding.place), flow_headline(finding, with_rank));
    }
  }
  if (diagnosis.crash && !diagnosis.crash_is_finding()) stories += "\n" + crash_line(*diagnosis.crash, with_rank);
  return others.empty() ? stories : stories + "\nOther findings (--all tells each story):\n" + others;
}

std::string brief(const std::string& headline, const OpPlace& place, const Cause& cause) {
  std::string text = headline + "\n";
  if (const SourceFrame* line = place.line()) {
    text += fmt::format("  {}  {}\n", location_text(*line), shortened(printable(line->source), 90));
  }
  return text + paragraph("  ", cause.explanation);
}

std::string all_clear(const Diagnosis& diagnosis) {
  if (diagnosis.is_blind) return "No verdict on NaN and Inf: the run's results have no statistics.\n";
  const bool is_partial = diagnosis.is_partial || diagnosis.has_unfollowed_nan();
  return fmt::format("No harmful NaN or Inf {}({}{}{}).\n", is_partial ? "in what could be checked " : "",
                     diagnosis.steps == 0 ? "" : counted(diagnosis.steps, "step") + ", ", counted(diagnosis.ops, "op"),
                     diagnosis.processes > 1 ? ", " + counted(diagnosis.processes, "process") : "");
}

std::string warnings_text(const Diagnosis& diagnosis) {
  std::string text;
  for (const std::string& warning : diagnosis.warnings) text += paragraph("Note: ", warning + ".");
  return text;
}

}  // namespace

std::string diagnosis_text(const Diagnosis& diagnosis, Detail detail) {
  std::string text = diagnosis.findings.empty()
                         ? all_clear(diagnosis)
                         : story(diagnosis.findings.front(), diagnosis, detail) + later_findings(diagnosis, detail);
  if (diagnosis.findings.empty() && diagnosis.has_findings()) {
    text = flow_text(diagnosis, detail).substr(1) + "\n" + text;
  } else {
    text += flow_text(diagnosis, detail);
  }
  text += harmless_text(diagnosis, detail) + idle_text(diagnosis.flow, detail == Detail::kEverything);
  return diagnosis.warnings.empty() ? text : text + "\n" + warnings_text(diagnosis);
}

std::string verdict_text(const Diagnosis& diagnosis) {
  if (!diagnosis.has_findings()) return all_clear(diagnosis) + warnings_text(diagnosis);
  if (diagnosis.findings.empty() && diagnosis.stall)
    return brief(stall_headline(*diagnosis.stall), diagnosis.stall->place, diagnosis.stall->cause);
  if (diagnosis.crash && diagnosis.crash_is_finding()) return crash_line(*diagnosis.crash, diagnosis.processes > 1);
  if (diagnosis.findings.empty()) {
    const FlowFinding& finding = diagnosis.flow.findings.front();
    const std::string text = brief(flow_headline(finding, diagnosis.processes > 1), finding.place, finding.cause);
    return finding.writer ? text + fmt::format("  The write is at {}.\n", location_text(*finding.writer)) : text;
  }
  const Finding& finding = diagnosis.findings.front();
  return brief(headline(finding, diagnosis), finding.op, finding.cause);
}

}  // namespace opscope
