#include "analysis/sharing/coherence.h"

#include <algorithm>

namespace opscope::sharing {
namespace {

std::size_t counts_needed_by(WarningKind kind) {
  using enum WarningKind;
  switch (kind) {
    case kUncheckedDevice:
    case kUncheckedKind:
    case kUncheckedValueless:
    case kUnreadTables:
    case kUnknownGraphReplays:
    case kMoreDamage:
    case kAbsentRanks:
    case kNonFiniteWithoutOrder:
    case kSkippedByScaler:
    case kSilentProcesses: return 1;
    case kGraphReplays:
    case kLoneProcess:
    case kNodesWithoutStack: return 2;
    case kStepsDiffer:
    case kDumpStepsDiffer: return 3;
    default: return 0;
  }
}

bool is_broken_law(const Finding& finding) { return finding.kind() == FindingKind::kBrokenLaw; }

}  // namespace

bool is_coherent(const Warning& warning) { return warning.counts.size() >= counts_needed_by(warning.kind); }

bool is_coherent(const BrokenLaw& law) {
  const bool names_tensor = law.breach == Breach::kRoundedAway || law.breach == Breach::kMostlyRounded ||
                            law.breach == Breach::kStateWrittenTwice;
  return (!names_tensor || !law.tensors.empty()) && (!is_spike(law.breach) || law.spike);
}

bool is_coherent(const Diagnosis& diagnosis) {
  const auto tells_of_nonfinite = [](const SentNonFinite& sent) {
    return !sent.story || sent.story->kind() == FindingKind::kNonFinite;
  };
  const bool needs_reason = diagnosis.processes == 0 || (diagnosis.is_blind && !diagnosis.bad_steps.empty());
  return (!diagnosis.crash || diagnosis.crash->kind() == FindingKind::kCrash) &&
         (diagnosis.observation != Observation::kReplay || !diagnosis.bad_steps.empty()) &&
         (!needs_reason || !diagnosis.warnings.empty()) && std::ranges::all_of(diagnosis.sent, tells_of_nonfinite);
}

bool is_coherent(const laws::Verdicts& verdicts) {
  return std::ranges::all_of(verdicts.findings, is_broken_law) &&
         std::ranges::all_of(verdicts.suspicions, is_broken_law);
}

bool is_coherent(const laws::Replica& replica) {
  const auto has_place = [&](StackId stack) { return stack == 0 || replica.places.contains(stack); };
  return std::ranges::all_of(replica.parameters, [&](const auto& named) {
    const laws::ReplicatedParameter& parameter = named.second;
    return !parameter.states.empty() && has_place(parameter.initialiser.first) &&
           std::ranges::all_of(parameter.states, has_place, &laws::ReplicaState::edit);
  });
}

bool is_coherent(const RankTail::Call& call) { return call.place != nullptr; }

bool is_coherent(const ProcessDiagnosis& process) {
  return !process.hidden_hang || counts_needed_by(*process.hidden_hang) == 0;
}

}  // namespace opscope::sharing
