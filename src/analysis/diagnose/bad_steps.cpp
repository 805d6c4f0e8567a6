#include "analysis/diagnose/bad_steps.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <iterator>
#include <system_error>
#include <utility>

#include "trace/kept_step.h"
#include "trace/leaps.h"
#include "trace/trace.h"

namespace opscope {
namespace {

Finding watched_finding(const Trace& trace, const BadStep& bad) {
  return {{{.rank = trace.rank, .step = bad.step}},
          HarmfulNonFinite{.is_nan = std::isnan(bad.value()),
                           .cause = {.kind = NonFiniteCause::kWatched, .count = bad.is_kept ? 1U : 0U},
                           .damage = bad.trouble == Trouble::kGradient ? DamageKind::kGradient : DamageKind::kLoss,
                           .damage_step = bad.step,
                           .steps = {bad.step},
                           .damage_rank = trace.rank}};
}

void add_watched(const Trace& trace, const ProcessVitals& process, StepRange steps, Diagnosis& diagnosis) {
  const std::uint64_t count = process.count("Training.steps").value_or(0);
  diagnosis.observation = Observation::kWatch;
  diagnosis.steps = std::min(count, steps.end) - std::min(count, steps.first);
  diagnosis.is_partial = true;
  diagnosis.warnings.push_back({WarningKind::kWatched});
  if (const std::uint64_t skipped = process.count("Training.skipped_steps").value_or(0))
    diagnosis.warnings.push_back({.kind = WarningKind::kSkippedByScaler, .counts = {skipped}});
  if (process.value("Training.loss").empty()) {
    diagnosis.warnings.push_back({WarningKind::kWatchedNothing});
    diagnosis.is_blind = true;
  }
  for (BadStep bad : trace.bad_steps) {
    if (!steps.contains(bad.step)) continue;
    std::error_code ignored;
    bad.is_kept = bad.is_kept && std::filesystem::exists(kept_step_path(trace.folder, bad.step), ignored);
    diagnosis.bad_steps.push_back({.rank = trace.rank, .bad = bad, .recording = trace.folder.parent_path()});
    // An Inf loss alone is judged by what follows it.
    if (bad.trouble == Trouble::kNanLoss || bad.trouble == Trouble::kGradient)
      diagnosis.findings.push_back(watched_finding(trace, bad));
  }
}

}  // namespace

void add_bad_steps(const Trace& trace, const ProcessVitals& process, StepRange steps, Diagnosis& diagnosis) {
  if (trace.is_watched()) add_watched(trace, process, steps, diagnosis);
  if (!trace.is_replay() || !steps.contains(trace.bad_steps.front().step)) return;
  const BadStep& bad = trace.bad_steps.front();
  diagnosis.observation = Observation::kReplay;
  diagnosis.idle.clear();  // another step may train them
  diagnosis.bad_steps.push_back({.rank = trace.rank,
                                 .bad = bad,
                                 .has_run = std::ranges::count(trace.step_ends, bad.step, &StepEnd::step) != 0,
                                 .has_recurred = recurs(bad, read_summaries(trace.folder).steps, bad.step)});
}

void judge_replay(Diagnosis& whole) {
  if (whole.observation != Observation::kReplay) return;
  const BadStep& bad = whole.bad_steps.front().bad;
  const bool has_recurred = whole.first(FindingKind::kNonFinite) != nullptr ||
                            std::ranges::any_of(whole.bad_steps, &RankBadStep::has_recurred);
  if (has_recurred) return;
  const bool has_run = std::ranges::all_of(whole.bad_steps, &RankBadStep::has_run);
  Warning warning{.kind = has_run ? WarningKind::kDidNotRecur : WarningKind::kNotReplayed, .step = bad.step};
  if (whole.crash) {
    warning.crash = whole.crash->as<Crash>().cause;
    warning.end = whole.crash->as<Crash>().end;
  }
  whole.warnings.insert(whole.warnings.begin(), std::move(warning));
  whole.is_partial = whole.is_blind = true;
  // They would pass for the cause of what the job has met.
  std::ranges::move(std::exchange(whole.findings, {}), std::back_inserter(whole.suspicions));
  std::erase_if(whole.suspicions, [](const Finding& one) { return one.kind() == FindingKind::kCrash; });
}

}  // namespace opscope
