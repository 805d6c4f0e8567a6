#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "base/selection.h"
#include "report/findings/broken_law.h"
#include "report/op_text.h"
#include "report/results/diagnosis_report.h"
#include "report/text.h"
#include "report/warning_text.h"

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

std::string harmless_text(const Diagnosis& diagnosis, Detail detail) {
  if (diagnosis.harmless.empty()) return "";
  const std::size_t most = detail == Detail::kEverything                         ? diagnosis.harmless.size()
                           : diagnosis.first(FindingKind::kNonFinite) == nullptr ? 8
                                                                                 : 0;
  const std::string places = counted(diagnosis.harmless.size(), "line");
  if (most == 0)
    return fmt::format("\nIn earlier steps, {} made NaN or Inf without harm (--all lists them).\n", places);
  std::string text = fmt::format("\n{} made NaN or Inf without {}:\n", places,
                                 diagnosis.has_unfollowed_nan() ? "harm that could be seen" : "harm");
  for (const Harmless& entry : std::span(diagnosis.harmless).first(std::min(most, diagnosis.harmless.size()))) {
    text += fmt::format("  {}  {} from {} in {}: {}\n", location_text(entry.place), nan_or_inf(entry.is_nan),
                        printable(short_op_name(entry.place.name)), list_steps(entry.steps),
                        kHarmlessReasons[static_cast<std::size_t>(entry.reason)]);
  }
  return diagnosis.harmless.size() > most ? text + "  ... (--all lists the rest)\n" : text;
}

constexpr std::string_view kIdleReasons[] = {
    "frozen, or in no optimizer that stepped",
    "no loss depends on them",
    "they only make targets, or are updated in another way",
    "backward did not reach them",
    "their module runs in eval mode and without gradients",
};

std::string idle_text(const Diagnosis& diagnosis, Detail detail) {
  std::size_t count = 0;
  for (const IdleParameters& idle : diagnosis.idle) count += idle.names.size();
  if (count == 0) return "";
  std::string text = counted(count, "parameter") + " got no gradient";
  if (detail == Detail::kScreenful) {
    std::set<std::string_view> reasons;
    for (const IdleParameters& idle : diagnosis.idle)
      reasons.insert(kIdleReasons[static_cast<std::size_t>(idle.reason)]);
    return "\n" + paragraph("", fmt::format("{}: {} (--all lists them).", text, fmt::join(reasons, "; ")));
  }
  text = "\n" + text + ":\n";
  for (const IdleParameters& idle : diagnosis.idle) {
    text += paragraph(
        "  ", fmt::format("{}: {}{}", parameter_list(idle.names), kIdleReasons[static_cast<std::size_t>(idle.reason)],
                          idle.cut ? "; cut off at " + location_text(*idle.cut) : ""));
  }
  return text;
}

// "The program raised ValueError in step 3, at train.py:7."
std::string crash_line(const Finding& crash, bool with_rank) {
  if (crash.op.stack.empty()) return headline(crash, with_rank) + ".\n";
  return fmt::format("{}, {} {}.\n", headline(crash, with_rank), crash.op.id != 0 ? "after" : "at",
                     location_text(crash.op));
}

// All but the first finding. Each part begins with an empty line.
std::string later_findings(const Diagnosis& diagnosis, StoryStyle style) {
  std::string damage;
  std::string stories;
  std::string others;
  for (const Finding& finding : diagnosis.findings | std::views::drop(1)) {
    const bool is_damage = finding.kind() == FindingKind::kNonFinite;
    if (style.detail == Detail::kEverything || finding.kind() == FindingKind::kMissedCollective) {
      stories += (is_damage ? "\nAlso: " : "\n") + story(finding, style);
    } else {
      (is_damage ? damage : others) +=
          fmt::format("  {}: {}\n", location_text(finding.op), headline(finding, style.with_rank));
    }
  }
  if (diagnosis.crash && diagnosis.first(FindingKind::kCrash) == nullptr)
    stories += "\n" + crash_line(*diagnosis.crash, style.with_rank);
  return (damage.empty() ? "" : "\nOther damage (--all tells each story):\n" + damage) + stories +
         (others.empty() ? "" : "\nOther findings (--all tells each story):\n" + others);
}

std::string replay_outcome(const Diagnosis& diagnosis) {
  const BadStep& bad = diagnosis.bad_steps.front().bad;
  const std::string_view what = is_spike(bad.trouble) ? "spike" : nan_or_inf(std::isnan(bad.value()));
  if (!diagnosis.is_blind)
    return fmt::format("The {} of step {} came again, and no NaN or Inf did harm in it.", what, bad.step);
  if (diagnosis.warnings.front().kind != WarningKind::kDidNotRecur)
    return fmt::format("No verdict: step {} could not be replayed.", bad.step);
  return fmt::format("No verdict: the {} of step {} did not recur in the replay.", what, bad.step);
}

std::string replay_hint(const Diagnosis& diagnosis) {
  const RankBadStep* const kept = diagnosis.kept_step();
  if (kept == nullptr) return "";
  const std::string folder = short_path(kept->recording);
  return fmt::format("Step {} was kept. To find the line and the sample:\n  opscope replay {} -o {}\n", kept->bad.step,
                     printable(shell_quoted(folder)), printable(shell_quoted(folder + "-replay")));
}

std::string all_clear(const Diagnosis& diagnosis) {
  if (diagnosis.observation == Observation::kReplay) return replay_outcome(diagnosis);
  if (diagnosis.observation == Observation::kWatch && !diagnosis.is_blind)
    return fmt::format("No harmful NaN or Inf in the loss or the gradients ({} watched{}).",
                       counted(diagnosis.steps, "step"),
                       diagnosis.processes > 1 ? ", " + counted(diagnosis.processes, "process") : "");
  if (std::ranges::count(diagnosis.warnings, WarningKind::kNonFiniteWithoutOrder, &Warning::kind) != 0)
    return "No verdict on NaN and Inf: the dump has some, but has lost the order of its ops.";
  if (diagnosis.is_blind) return "No verdict on NaN and Inf: the run's results have no statistics.";
  return fmt::format("No harmful NaN or Inf {}({}{}{}).", diagnosis.is_narrowed() ? "in what could be checked " : "",
                     diagnosis.steps == 0 ? "" : counted(diagnosis.steps, "step") + ", ", counted(diagnosis.ops, "op"),
                     diagnosis.processes > 1 ? ", " + counted(diagnosis.processes, "process") : "");
}

std::string topics_of(const std::vector<Law>& laws) {
  std::vector<std::string_view> topics(laws.size());
  std::ranges::transform(laws, topics.begin(), [](Law law) { return name_of(law).topic; });
  return fmt::to_string(fmt::join(topics, ", "));
}

// An all-clear says how far it goes.
std::string checks_text(const Diagnosis& diagnosis) {
  std::string text;
  if (!diagnosis.checked.empty()) text += paragraph("Also checked: ", topics_of(diagnosis.checked) + ".");
  if (!diagnosis.unchecked.empty())
    text += paragraph("Not checked: ",
                      topics_of(diagnosis.unchecked) +
                          ". These need more steps, with all their ops, and --eager if the model is compiled.");
  if (!diagnosis.ignored.empty())
    text += paragraph("Found, and ignored as asked: ", fmt::format("{}.", fmt::join(diagnosis.ignored, ", ")));
  return text;
}

std::string suspicions_text(const Diagnosis& diagnosis, StoryStyle style) {
  if (diagnosis.suspicions.empty()) return "";
  const bool is_the_answer = diagnosis.observation == Observation::kReplay && !diagnosis.has_findings();
  const bool tells_all = style.detail == Detail::kEverything || is_the_answer;
  std::string text =
      tells_all ? "" : "\nSuspicious, though it may be meant (--all explains, --ignore KIND silences):\n";
  for (const Finding& suspicion : diagnosis.suspicions) {
    const std::string_view kind = wording_of(suspicion).kind;
    text += tells_all
                ? fmt::format("\nSuspicious ({}): {}", kind, story(suspicion, style))
                : fmt::format("  {}{} [{}]\n", suspicion.op.line() != nullptr ? location_text(suspicion.op) + ": " : "",
                              headline(suspicion, style.with_rank), kind);
  }
  return text;
}

std::string without_first_gap(const std::string& part, bool is_first) {
  return is_first && !part.empty() ? part.substr(1) : part;
}

std::string warnings_text(const Diagnosis& diagnosis) {
  std::string text;
  for (const std::string& warning : warning_texts(diagnosis)) text += paragraph("Note: ", warning + ".");
  return text;
}

}  // namespace

std::vector<std::string> warning_texts(const Diagnosis& diagnosis) {
  const std::vector<std::string> texts = warning_texts(diagnosis.warnings);
  return diagnosis.processes > 1 ? fold_alike(texts) : texts;
}

std::string diagnosis_headline(const Diagnosis& diagnosis) {
  const bool with_rank = diagnosis.processes > 1;
  if (diagnosis.has_findings()) return headline(diagnosis.findings.front(), with_rank);
  return diagnosis.suspicions.empty() ? all_clear(diagnosis)
                                      : "Suspicious: " + headline(diagnosis.suspicions.front(), with_rank);
}

std::string diagnosis_text(const Diagnosis& diagnosis, Detail detail) {
  const StoryStyle style{diagnosis.processes > 1, detail};
  std::string text;
  if (diagnosis.has_findings()) text = story(diagnosis.findings.front(), style) + later_findings(diagnosis, style);
  // An all-clear must not be the first word on a run with a suspicion.
  text += without_first_gap(suspicions_text(diagnosis, style), text.empty());
  if (diagnosis.first(FindingKind::kNonFinite) == nullptr)
    text += fmt::format("{}{}\n", text.empty() ? "" : "\n", all_clear(diagnosis));
  if (!diagnosis.has_findings()) text += checks_text(diagnosis);
  text += harmless_text(diagnosis, detail) + idle_text(diagnosis, detail);
  if (diagnosis.kept_step() != nullptr) text += "\n" + replay_hint(diagnosis);
  return diagnosis.warnings.empty() ? text : text + "\n" + warnings_text(diagnosis);
}

std::string verdict_text(const Diagnosis& diagnosis) {
  const std::string suspicions = suspicions_text(diagnosis, {diagnosis.processes > 1});
  if (!diagnosis.has_findings())
    return without_first_gap(suspicions, true) + all_clear(diagnosis) + "\n" + checks_text(diagnosis) +
           warnings_text(diagnosis) + replay_hint(diagnosis);
  const Finding& finding = diagnosis.findings.front();
  if (finding.kind() == FindingKind::kCrash)
    return crash_line(finding, diagnosis.processes > 1) + replay_hint(diagnosis);
  std::string text = diagnosis_headline(diagnosis) + "\n";
  if (const SourceFrame* line = finding.op.line())
    text += fmt::format("  {}  {}\n", location_text(*line), shortened(printable(line->source), 90));
  text += paragraph("  ", wording_of(finding).explanation);
  if (const Samples* samples = samples_of(finding)) text += paragraph("  ", printable(samples_sentence(*samples)));
  const auto* const error = std::get_if<BackwardError>(&finding.evidence);
  if (error != nullptr && error->writer) text += fmt::format("  The write is at {}.\n", location_text(*error->writer));
  return text + suspicions + replay_hint(diagnosis);
}

}  // namespace opscope
