#include "api/tensorboard_feed.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "analysis/vitals.h"
#include "api/claim.h"
#include "api/diagnose.h"
#include "api/runs.h"
#include "base/error.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/strings.h"
#include "report/findings/wording.h"
#include "trace/record_file.h"

namespace opscope {

bool TensorboardFeed::has_begun() const {
  const auto is_wanted = [&](const ProcessFolder& folder) { return folder.rank == rank_.value_or(folder.rank); };
  return std::filesystem::exists(recording_) && std::ranges::any_of(list_process_folders(recording_), is_wanted);
}

std::vector<BoardRun> TensorboardFeed::poll() {
  // Its launcher outlasts a process that is about to be restarted.
  is_over_ = live_claimants(recording_).empty();
  open_run(recording_);
  const std::vector<ProcessFolder> folders = list_process_folders(recording_);
  if (folders.empty()) throw Error(recording_.string() + " is another tool's dump, which has no curves");
  is_over_ &= std::ranges::none_of(
      folders, [](const ProcessFolder& folder) { return read_process_vitals(folder).state() == RunState::kRunning; });

  std::vector<BoardRun> runs;
  for (const ProcessFolder& folder : folders) {
    if (folder.rank == rank_.value_or(folder.rank))
      runs.push_back(new_steps(folder, folder.rank == rank_.value_or(folders.front().rank)));
  }
  if (runs.empty()) throw Error(fmt::format("{} has no rank {}", recording_.string(), rank_.value_or(0)));
  runs.front().diagnosis = new_diagnosis();
  return runs;
}

BoardRun TensorboardFeed::new_steps(const ProcessFolder& folder, bool has_layers) {
  // TensorBoard shows no more points of a curve.
  constexpr std::size_t kMostStepsWithLayers = 1000;
  auto [steps, damage] = read_summaries(folder.path);
  if (is_over_ && !damage.empty()) warn(damage);
  BoardRun run{.name = replaced(folder.name(), " ", "-"), .last_step = steps.empty() ? 0 : steps.back().step};
  std::uint64_t& next = next_steps_[run.name];
  std::erase_if(steps, [&](const StepSummary& summary) { return summary.step < next; });
  if (!steps.empty()) next = run.last_step + 1;
  const auto started = parse_number<std::uint64_t>(opening_property(folder.path, "started_unix_ns"));
  run.steps = step_scalars(steps, started.value_or(0), has_layers ? kMostStepsWithLayers : 0);
  return run;
}

std::string TensorboardFeed::new_diagnosis() {
  Diagnosis diagnosis;
  try {
    diagnosis = diagnose(recording_);
  } catch (const Error&) {
    // A job that has just begun has no op yet.
    if (is_over_) throw;
    return "";
  }
  std::string findings;
  for (const auto* kind : {&diagnosis.findings, &diagnosis.suspicions}) {
    for (const Finding& finding : *kind)
      findings += fmt::format("{} {} {}\n", wording_of(finding).kind, finding.op.rank, finding.op.step);
  }
  const bool is_news = std::exchange(told_findings_, findings) != findings;
  return is_news || is_over_ ? diagnosis_markdown(diagnosis) : "";
}

}  // namespace opscope
