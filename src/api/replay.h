// Choosing a kept step, and the command that runs it again.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "api/record_settings.h"
#include "trace/kept_step.h"

namespace opscope {

struct ReplayPlan {
  ReplaySettings settings;
  Invocation invocation;
};

// Without a step, the most urgent that was kept. A given command takes the place of the recorded one.
// Throws an Error that says why, if there is nothing to replay.
ReplayPlan plan_replay(const std::filesystem::path& recording, std::optional<std::uint64_t> step,
                       std::vector<std::string> command);

// The file of one rank, which may be from the step after; empty if it has none.
std::filesystem::path kept_step_of(const ReplaySettings& replay, std::uint32_t rank);

// Of this process, or of the command that it is about to start.
Invocation invocation_of(const std::vector<std::string>& command, const std::filesystem::path& directory,
                         std::uint32_t block);

}  // namespace opscope
