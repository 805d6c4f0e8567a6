#include "api/diagnose.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "analysis/nonfinite/diagnose.h"
#include "analysis/nonfinite/unrecorded_loss.h"
#include "analysis/ranks/join.h"
#include "analysis/statistics/diagnose_statistics.h"
#include "analysis/vitals.h"
#include "api/runs.h"
#include "base/error.h"
#include "report/text.h"
#include "report/vitals_report.h"

namespace opscope {
namespace {

Diagnosis diagnose_process(const Trace& trace, const ProcessVitals& process, StepRange steps) {
  DiagnosisScope scope{.steps = steps};
  if (trace.is_dump()) return diagnose_statistics(trace, scope);
  std::string fate = ending_text(process);
  if (fate.ends_with('.')) fate.pop_back();
  if (!process.vitals.empty()) scope.fate = fate;
  Diagnosis diagnosis = diagnose_trace(trace, scope);
  add_unrecorded_loss(trace, process, steps, diagnosis);
  diagnosis.crash = find_crash(trace, process);
  if (diagnosis.crash && !steps.contains(diagnosis.crash->place.step)) diagnosis.crash.reset();
  if (!diagnosis.crash && process.value("Run.state") == "exception" && steps.is_everything()) {
    diagnosis.warnings.push_back(fmt::format("the process of rank {} {}", trace.rank, fate));
    diagnosis.is_partial = true;
  }
  return diagnosis;
}

// A process that has not trained, beside one of its rank that has trained to the end, was a probe or a helper.
void excuse_helper(const ProcessVitals& process, std::span<const ProcessVitals> all, Diagnosis& diagnosis) {
  const auto has_trained = [](const ProcessVitals& one) { return one.count("Training.steps").value_or(0) != 0; };
  const auto has_done_the_work = [&](const ProcessVitals& other) {
    return other.rank == process.rank && other.value("Run.state") == "finished" &&
           (has_trained(other) || other.value("Process.birth") == process.value("Process.parent_birth"));
  };
  if (!diagnosis.crash || has_trained(process) || std::ranges::none_of(all, has_done_the_work)) return;
  diagnosis.warnings.push_back(fmt::format("another process of rank {}, which finished no step, {}", process.rank,
                                           diagnosis.crash->explanation));
  diagnosis.crash.reset();
  diagnosis.is_partial = true;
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
void note_absent_ranks(const std::filesystem::path& recording, const std::vector<RunPart>& parts, Diagnosis& whole) {
  std::set<std::uint64_t> ranks;
  for (const RunPart& part : parts) ranks.insert(part.rank);
  const auto size = stated_world_size(recording);
  if (size <= ranks.size()) return;
  whole.warnings.push_back(fmt::format("the job had {} ranks, and the recording has only {}", size.value_or(0),
                                       list_ranks(std::vector(ranks.begin(), ranks.end()))));
  whole.is_partial = true;
}

}  // namespace

Diagnosis diagnose(const std::filesystem::path& recording, StepRange steps) {
  Diagnosis whole;
  std::map<std::uint32_t, RankTail> tails;  // of each rank's latest process
  std::string hidden_hang;
  const std::vector<RunPart> parts = open_run(recording);
  const std::vector<ProcessVitals> others = vitals_of_shared_ranks(recording, parts);
  for (const RunPart& part : parts) {
    try {
      const Trace trace = part.read({steps});
      const ProcessVitals process = vitals_of(trace);
      Diagnosis own = diagnose_process(trace, process, steps);
      excuse_helper(process, others, own);
      merge_into(whole, std::move(own));
      if (parts.size() > 1 && steps.is_everything() && !trace.is_dump()) {
        auto tail = tail_of(trace, process);
        if (tail) tails[trace.rank] = std::move(*tail);
        if (hidden_hang.empty()) hidden_hang = hang_blind_spot(trace, process);
      }
    } catch (const Error& error) {
      // One rank's loss must not hide what the others say.
      merge_into(whole, {.warnings = {error.what()}, .is_partial = true});
    }
  }
  std::vector<RankTail> latest;
  latest.reserve(tails.size());
  for (auto& [rank, tail] : tails) latest.push_back(std::move(tail));
  whole.stall = find_stall(latest);
  conclude(whole);
  if (!whole.stall && !hidden_hang.empty()) {
    whole.warnings.push_back("whether a rank kept the others waiting cannot be told, since " + hidden_hang);
    whole.is_partial = true;
  }
  note_absent_ranks(recording, parts, whole);
  if (whole.ops != 0 || whole.has_findings()) return whole;
  if (whole.processes == 0) throw Error(whole.warnings.front());
  if (!steps.is_everything()) throw Error(fmt::format("{} holds no op of steps {}", recording.string(), steps.text()));
  throw Error(fmt::format("{} holds no op that can be read{}", recording.string(),
                          whole.warnings.empty() ? "" : ": " + whole.warnings.front()));
}

}  // namespace opscope
