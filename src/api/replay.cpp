#include "api/replay.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/rank.h"
#include "base/secrets.h"
#include "report/text.h"
#include "trace/folder.h"
#include "trace/trace_reader.h"

namespace opscope {
namespace fs = std::filesystem;
namespace {

struct KeptBy {
  ProcessFolder process;
  KeptStep kept;
};

std::vector<KeptBy> kept_steps_in(std::span<const ProcessFolder> processes) {
  std::vector<KeptBy> all;
  for (const ProcessFolder& process : processes) {
    for (const fs::path& file : list_kept_steps(process.path)) {
      KeptStep kept = read_kept_step(file);
      kept.contents = {};
      kept.tensors = {};
      if (kept.bad.trouble != Trouble::kOtherRank) all.push_back({process, std::move(kept)});
    }
  }
  return all;
}

std::string why_none_is_kept(std::span<const ProcessFolder> processes) {
  std::string reason = "it was recorded without --watch";
  for (const ProcessFolder& process : processes) {
    const Trace trace = read_trace(process, {.steps{0, 0}});
    if (!trace.is_watched()) continue;
    reason = "watching found no bad step";
    if (trace.bad_steps.empty()) continue;
    const BadStep& bad = trace.bad_steps.front();
    if (bad.is_kept) return fmt::format("{} is gone", kept_step_path(process.path, bad.step).string());
    return trace.warnings.empty() ? fmt::format("step {} could not be kept", bad.step) : trace.warnings.front();
  }
  return reason;
}

void check_command(const KeptStep& kept) {
  const Invocation& invocation = kept.invocation;
  constexpr std::string_view kWayOut = "give the command that starts the job: opscope replay DIR -o OUT -- COMMAND";
  if (invocation.command.empty()) throw Error(fmt::format("the job was not started from a script; {}", kWayOut));
  if (invocation.is_masked)
    throw Error(fmt::format("the job's command had a secret, which was not stored; {}", kWayOut));
  if (invocation.is_of_one_rank && kept.world_size > 1 && !rank_from_environment()) {
    throw Error(fmt::format("a launcher has started the job's {} ranks; start `opscope replay` from it too, or {}",
                            kept.world_size, kWayOut));
  }
}

}  // namespace

ReplayPlan plan_replay(const fs::path& recording, std::optional<std::uint64_t> step, std::vector<std::string> command) {
  const std::vector<ProcessFolder> processes = list_process_folders(recording);
  if (processes.empty()) throw Error(recording.string() + " holds no recording");
  std::vector<KeptBy> all = kept_steps_in(processes);
  if (all.empty())
    throw Error(fmt::format("{} holds no kept step: {}", recording.string(), why_none_is_kept(processes)));
  std::set<std::uint64_t> steps;
  for (const KeptBy& one : all) steps.insert(one.kept.bad.step);
  std::erase_if(all, [&](const KeptBy& one) { return step && one.kept.bad.step != step; });
  if (all.empty()) {
    throw Error(fmt::format("step {} was not kept; {} has {}", step.value_or(0), recording.string(),
                            list_steps(std::vector(steps.begin(), steps.end()))));
  }
  const auto& [process, kept] =
      *std::ranges::min_element(all, is_more_urgent, [](const KeptBy& one) { return one.kept.bad; });
  ReplayPlan plan{
      {fs::absolute(recording), kept.bad, kept.twins.at(kept.bad.step), kept.invocation.block, process.attempt},
      kept.invocation};
  if (command.empty()) {
    check_command(kept);
  } else {
    plan.invocation.command = std::move(command);
    plan.invocation.directory = fs::current_path();
  }
  return plan;
}

fs::path kept_step_of(const ReplaySettings& replay, std::uint32_t rank) {
  fs::path found;
  for (const ProcessFolder& process : list_process_folders(replay.source)) {
    if (process.rank != rank || (!found.empty() && process.attempt != replay.attempt)) continue;
    for (const std::uint64_t step : {replay.bad.step + 1, replay.bad.step}) {
      if (fs::exists(kept_step_path(process.path, step))) found = kept_step_path(process.path, step);
    }
  }
  return found;
}

Invocation invocation_of(const std::vector<std::string>& command, const fs::path& directory, std::uint32_t block) {
  std::error_code ignored;
  std::vector<std::string> masked = mask_command(command);
  const bool is_masked = masked != command;
  return {std::move(masked), fs::canonical(directory, ignored), is_masked, rank_from_environment().has_value(), block};
}

}  // namespace opscope
