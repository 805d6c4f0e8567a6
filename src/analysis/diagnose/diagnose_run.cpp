#include "analysis/diagnose/diagnose_run.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/diagnose/bad_steps.h"
#include "analysis/diagnose/crash.h"
#include "analysis/diagnose/diagnose_statistics.h"
#include "analysis/diagnose/join.h"
#include "analysis/diagnose/unrecorded_loss.h"
#include "analysis/hang/missed_collective.h"
#include "analysis/laws/check_laws.h"
#include "analysis/nonfinite/diagnose.h"
#include "analysis/vitals.h"
#include "base/error.h"

namespace opscope {
namespace {

void narrow(Diagnosis& diagnosis, Warning warning) {
  diagnosis.warnings.push_back(std::move(warning));
  diagnosis.is_partial = true;
}

Diagnosis diagnose_process(const Trace& trace, const ProcessVitals& process, StepRange steps) {
  DiagnosisScope scope{.steps = steps};
  if (trace.is_dump()) return diagnose_statistics(trace, scope);
  const ProcessEnd end = process.end();
  if (!process.vitals.empty()) scope.end = end;
  Diagnosis diagnosis = diagnose_trace(trace, scope);
  add_bad_steps(trace, process, steps, diagnosis);
  add_unrecorded_loss(trace, process, steps, diagnosis);
  diagnosis.crash = find_crash(trace, end);
  if (diagnosis.crash && !steps.contains(diagnosis.crash->op.step)) diagnosis.crash.reset();
  if (!diagnosis.crash && end.state == RunState::kException && steps.is_everything())
    narrow(diagnosis, {.kind = WarningKind::kInterrupted, .rank = trace.rank, .end = end});
  return diagnosis;
}

// A process that has not trained, beside one of its rank that has trained to the end, was a probe or a helper.
void excuse_helper(const ProcessVitals& process, std::span<const ProcessVitals> all, Diagnosis& diagnosis) {
  const auto has_trained = [](const ProcessVitals& one) { return one.count("Training.steps").value_or(0) != 0; };
  const auto has_done_the_work = [&](const ProcessVitals& other) {
    return other.rank == process.rank && other.state() == RunState::kFinished &&
           (has_trained(other) || other.value("Process.birth") == process.value("Process.parent_birth"));
  };
  if (!diagnosis.crash || has_trained(process) || std::ranges::none_of(all, has_done_the_work)) return;
  narrow(diagnosis, {.kind = WarningKind::kHelperCrashed,
                     .rank = process.rank,
                     .crash = diagnosis.crash->as<Crash>().cause,
                     .end = process.end()});
  diagnosis.crash.reset();
}

// Nothing unless some rank has several processes.
std::vector<ProcessVitals> vitals_of_shared_ranks(const std::filesystem::path& recording,
                                                  std::span<const RunPart> parts) {
  std::vector<ProcessVitals> all;
  if (std::ranges::adjacent_find(parts, {}, &RunPart::rank) == parts.end() || !std::filesystem::is_directory(recording))
    return all;
  for (const ProcessFolder& folder : list_process_folders(recording)) {
    try {
      all.push_back(read_process_vitals(folder));
    } catch (const Error&) {
      all.emplace_back();  // its own diagnosis tells of the damage
    }
  }
  return all;
}

// Other machines' ranks may have been recorded on their own disks.
void note_absent_ranks(const std::filesystem::path& recording, std::span<const RunPart> parts, Diagnosis& whole) {
  std::set<std::uint64_t> ranks;
  for (const RunPart& part : parts) ranks.insert(part.rank);
  const std::uint64_t size = stated_world_size(recording).value_or(0);
  if (size <= ranks.size()) return;
  Warning warning{.kind = WarningKind::kAbsentRanks, .counts = {size}};
  warning.counts.insert(warning.counts.end(), ranks.begin(), ranks.end());
  narrow(whole, std::move(warning));
}

}  // namespace

Diagnosis diagnose_run(const std::filesystem::path& recording, std::span<const RunPart> parts, StepRange steps) {
  Diagnosis whole;
  std::map<std::uint32_t, RankTail> tails;  // of each rank's latest process
  std::optional<WarningKind> hidden_hang;
  LawCheck laws;
  const std::vector<ProcessVitals> others = vitals_of_shared_ranks(recording, parts);
  for (const RunPart& part : parts) {
    try {
      const Trace trace = part.read({steps});
      const ProcessVitals process = vitals_of(trace);
      Diagnosis own = diagnose_process(trace, process, steps);
      excuse_helper(process, others, own);
      merge_into(whole, std::move(own));
      laws.add(trace, steps, parts.size() > 1);
      if (parts.size() > 1 && steps.is_everything() && !trace.is_dump() && !trace.is_replay()) {
        auto tail = tail_of(trace, process.end());
        if (tail) tails[trace.rank] = std::move(*tail);
        if (!hidden_hang) hidden_hang = hang_blind_spot(trace, process.state());
      }
    } catch (const Error& error) {
      // One rank's loss must not hide what the others say.
      merge_into(whole, {.warnings = {reader_warning(error.what())}, .is_partial = true});
    }
  }
  std::vector<RankTail> latest;
  latest.reserve(tails.size());
  for (auto& [rank, tail] : tails) latest.push_back(std::move(tail));
  conclude(whole, find_missed_collective(latest));
  laws.conclude(whole);
  judge_replay(whole);
  if (hidden_hang && whole.first(FindingKind::kMissedCollective) == nullptr) narrow(whole, {*hidden_hang});
  note_absent_ranks(recording, parts, whole);
  return whole;
}

}  // namespace opscope
