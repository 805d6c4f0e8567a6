#include "analysis/diagnose/diagnose_run.h"

#include <algorithm>
#include <utility>

#include "analysis/diagnose/bad_steps.h"
#include "analysis/diagnose/join.h"
#include "analysis/vitals.h"
#include "base/parallel.h"
#include "trace/survey.h"

namespace opscope {
namespace {

// A process that has not trained, beside one of its rank that has trained to the end, was a probe or a helper.
void excuse_helper(ProcessDiagnosis& process, std::span<const ProcessDiagnosis> of_rank) {
  const auto has_done_the_work = [&](const ProcessDiagnosis& other) {
    return &other != &process && other.end.state == RunState::kFinished &&
           (other.end.steps != 0 || other.birth == process.parent_birth);
  };
  Diagnosis& own = process.own;
  if (!own.crash || process.end.steps != 0 || std::ranges::none_of(of_rank, has_done_the_work)) return;
  const CrashCause cause = own.crash->as<Crash>().cause;
  own.crash.reset();
  narrow(own, {.kind = WarningKind::kHelperCrashed, .rank = process.rank, .crash = cause, .end = process.end});
}

// Other machines' ranks may have been recorded on their own disks.
void note_absent_ranks(std::uint64_t world_size, const std::set<std::uint64_t>& ranks, Diagnosis& whole) {
  if (world_size <= ranks.size()) return;
  Warning warning{.kind = WarningKind::kAbsentRanks, .counts = {world_size}};
  warning.counts.insert(warning.counts.end(), ranks.begin(), ranks.end());
  narrow(whole, std::move(warning));
}

}  // namespace

void RunDiagnosis::add(ProcessDiagnosis process) {
  if (ranks_.insert(process.rank).second) close_rank();
  of_rank_.push_back(std::move(process));
}

void RunDiagnosis::close_rank() {
  for (ProcessDiagnosis& process : of_rank_) {
    excuse_helper(process, of_rank_);
    // The excerpts of all ranks are much the same.
    if (std::ranges::count(whole_.warnings, WarningKind::kExcerpt, &Warning::kind) != 0)
      std::erase_if(process.own.warnings, [](const Warning& one) { return one.kind == WarningKind::kExcerpt; });
    merge_into(whole_, std::move(process.own));
    if (process.laws) laws_.add(*std::move(process.laws), process.rank);
    if (process.tail) tails_[process.rank] = *std::move(process.tail);
    if (!hidden_hang_) hidden_hang_ = process.hidden_hang;
  }
  of_rank_.clear();
}

Diagnosis RunDiagnosis::finish(std::optional<std::uint64_t> world_size) && {
  close_rank();
  std::vector<RankTail> latest;
  latest.reserve(tails_.size());
  for (auto& [rank, tail] : tails_) latest.push_back(std::move(tail));
  conclude(whole_, find_missed_collective(latest));
  laws_.conclude(whole_);
  judge_replay(whole_);
  if (hidden_hang_ && whole_.first(FindingKind::kMissedCollective) == nullptr) narrow(whole_, {*hidden_hang_});
  note_absent_ranks(world_size.value_or(0), ranks_, whole_);
  return std::move(whole_);
}

void diagnose_processes(std::span<const RunPart> parts, const ProcessScope& scope,
                        const std::function<void(ProcessDiagnosis)>& take) {
  map_in_order<ProcessDiagnosis>(
      parts.size(), processes_at_once(parts), [&](std::size_t i) { return diagnose_process(parts[i], scope); }, take);
}

Diagnosis diagnose_run(const std::filesystem::path& recording, std::span<const RunPart> parts, StepRange steps) {
  RunDiagnosis run;
  diagnose_processes(parts, {steps, parts.size() > 1, shared_read_limit(parts, steps)},
                     [&](ProcessDiagnosis process) { run.add(std::move(process)); });
  return std::move(run).finish(stated_world_size(recording));
}

}  // namespace opscope
