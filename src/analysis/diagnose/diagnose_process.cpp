#include "analysis/diagnose/diagnose_process.h"

#include <algorithm>
#include <mutex>

#include "analysis/diagnose/bad_steps.h"
#include "analysis/diagnose/crash.h"
#include "analysis/diagnose/diagnose_statistics.h"
#include "analysis/diagnose/join.h"
#include "analysis/diagnose/overview.h"
#include "analysis/diagnose/unrecorded_loss.h"
#include "analysis/nonfinite/damage_sweep.h"
#include "analysis/nonfinite/diagnose.h"
#include "analysis/vitals.h"
#include "base/error.h"

namespace opscope {
namespace {

// The others speak of all steps, or of a share of them.
bool is_proved_by_few_steps(Breach breach) {
  constexpr Breach kProved[] = {Breach::kNeverCleared, Breach::kClipsScaled,           Breach::kMadeInForward,
                                Breach::kDrawsAgain,   Breach::kRecomputedDifferently, Breach::kBroadcast,
                                Breach::kSoftmaxTwice, Breach::kSigmoidTwice,          Breach::kSeesLabels};
  return std::ranges::count(kProved, breach) != 0;
}

// Whether the steps that an excerpt leaves out could refute a finding, move its start, or make one of a suspicion.
bool needs_all_steps(const ProcessDiagnosis& process, StepRange opening) {
  if (process.own.first(FindingKind::kNonFinite) != nullptr) return false;
  if (process.own.first(FindingKind::kNoGradient) != nullptr) return true;
  const auto is_unproved = [&](const Finding& finding) {
    const Breach breach = finding.as<BrokenLaw>().breach;
    return !is_spike(breach) && !(is_proved_by_few_steps(breach) && opening.contains(finding.op.step));
  };
  const auto may_be_more = [](const Finding& suspicion) {
    const Breach breach = suspicion.as<BrokenLaw>().breach;
    return breach == Breach::kLeftInEvaluation || breach == Breach::kNeverCleared;
  };
  return process.laws && (std::ranges::any_of(process.laws->verdicts.findings, is_unproved) ||
                          std::ranges::any_of(process.laws->verdicts.suspicions, may_be_more));
}

class ProcessDoctor {
 public:
  ProcessDoctor(const RunPart& part, const ProcessScope& scope)
      : part_(part), steps_(scope.steps), has_others_(scope.has_other_processes), read_limit_(scope.read_limit) {}

  ProcessDiagnosis run() const {
    const auto survey = survey_if_large(part_, steps_, read_limit_);
    if (!survey) return of_whole_trace();
    if (auto process = of_excerpts(*survey)) return *std::move(process);
    // One at a time, for the memory that it takes.
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    return of_whole_trace();
  }

 private:
  DiagnosisScope scope_of(const ProcessVitals& vitals) const {
    return {.steps = steps_, .end = vitals.vitals.empty() ? std::nullopt : std::optional(vitals.end())};
  }

  ProcessDiagnosis of_whole_trace() const {
    const Trace trace = part_.read({steps_});
    if (trace.is_dump()) return {part_.rank, diagnose_statistics(trace, {.steps = steps_})};
    const ProcessVitals vitals = vitals_of(trace);
    return completed(diagnose_trace(trace, scope_of(vitals)), trace, vitals, nullptr);
  }

  std::optional<ProcessDiagnosis> of_excerpts(const Survey& survey) const {
    DamageTally damage = sweep_for_damage(survey, {.steps = steps_});
    const Trace trace = read_overview(survey, damage.findings());
    const ProcessVitals vitals = vitals_of(trace);
    ProcessDiagnosis process =
        completed(diagnose_trace(trace, scope_of(vitals), std::move(damage)), trace, vitals, &survey);
    if (trace.excerpt.size() > 1 && needs_all_steps(process, trace.excerpt.front())) return std::nullopt;
    process.own.ops = survey.op_count();
    process.own.steps = survey.ended_step_count();
    narrow(process.own, excerpt_warning(trace));
    return process;
  }

  ProcessDiagnosis completed(Diagnosis own, const Trace& trace, const ProcessVitals& vitals,
                             const Survey* survey) const {
    const ProcessEnd end = vitals.end();
    add_bad_steps(trace, vitals, steps_, own);
    add_unrecorded_loss(trace, vitals, survey, steps_, own);
    own.crash = find_crash(trace, end);
    if (own.crash && !steps_.contains(own.crash->op.step)) own.crash.reset();
    if (!own.crash && end.state == RunState::kException && steps_.is_everything())
      narrow(own, {.kind = WarningKind::kInterrupted, .rank = trace.rank, .end = end});
    const bool may_hang = has_others_ && steps_.is_everything() && !trace.is_replay();
    return {.rank = trace.rank,
            .own = std::move(own),
            .laws = check_laws(trace, steps_, has_others_),
            .tail = may_hang ? tail_of(trace, end) : std::nullopt,
            .hidden_hang = may_hang ? hang_blind_spot(trace, end.state) : std::nullopt,
            .end = end,
            .birth = std::string(vitals.value("Process.birth")),
            .parent_birth = std::string(vitals.value("Process.parent_birth"))};
  }

  const RunPart& part_;
  StepRange steps_;
  bool has_others_;
  std::uint64_t read_limit_;
};

}  // namespace

ProcessDiagnosis diagnose_process(const RunPart& part, const ProcessScope& scope) {
  try {
    return ProcessDoctor(part, scope).run();
  } catch (const Error& error) {
    // One rank's loss must not hide what the others say.
    return {part.rank, {.warnings = {reader_warning(error.what())}, .is_partial = true}};
  }
}

}  // namespace opscope
