#include "api/launch.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "base/error.h"
#include "base/files.h"
#include "base/hashing.h"
#include "base/process.h"
#include "base/rank.h"
#include "trace/folder.h"

namespace opscope {
namespace {

std::string variables_text(std::initializer_list<const char*> names) {
  std::string text;
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0')
      text += fmt::format("{}={} ", name, value);
  }
  return text;
}

// The value of the first of these options, whose words may be joined by "-" or "_".
std::string option_value(const std::vector<std::string>& command, std::initializer_list<std::string_view> options) {
  for (std::size_t i = 0; i < command.size(); ++i) {
    const std::size_t equals = command[i].find('=');
    std::string name = command[i].substr(0, equals);
    std::ranges::replace(name, '_', '-');
    if (std::ranges::count(options, name) == 0) continue;
    if (equals != std::string::npos) return command[i].substr(equals + 1);
    if (i + 1 < command.size()) return command[i + 1];
  }
  return "";
}

// For a launcher that is started by hand on each machine. Its address is left out, since one may call it localhost.
std::string rendezvous_of(const std::vector<std::string>& command) {
  const std::string nodes = option_value(command, {"--nnodes", "--num-machines", "--num-nodes"});
  if (nodes.empty() || nodes == "1" || nodes == "1:1") return "";
  return fmt::format("{} {} {}", nodes, option_value(command, {"--master-port", "--main-process-port"}),
                     option_value(command, {"--rdzv-id"}));
}

// Each of these numbers may be all that tells two tasks apart.
std::string slot_of(const Starter& starter) {
  const auto rank = rank_from_environment();
  std::string slot = rank ? std::to_string(*rank) : "";
  for (const char* name : {"NODE_RANK", "PET_NODE_RANK", "LOCAL_RANK"}) {
    if (const auto number = number_from_environment(name)) slot += fmt::format(".{}", *number);
  }
  if (starter.spawn_index) slot += fmt::format("+{}", *starter.spawn_index);
  return slot.empty() && starter.distributed_rank ? std::to_string(*starter.distributed_rank) : slot;
}

std::string process_name(std::int64_t id) { return fmt::format("{} {} {}", host_name(), id, process_birth(id)); }

}  // namespace

std::string Launch::text() const { return fmt::format("{} {} {}", job, generation, slot); }

Launch Launch::parse(std::string_view text) {
  std::istringstream words{std::string(text)};
  Launch launch;
  if (!(words >> launch.job >> launch.generation)) return {};
  words >> launch.slot;
  return launch;
}

Launch identify_launch(const Starter& starter) {
  Launch launch{.slot = slot_of(starter)};
  std::string job = variables_text({"OPSCOPE_JOB"});
  if (job.empty() && !launch.slot.empty()) {
    job = "tasks " + variables_text({"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT", "PMIX_NAMESPACE",
                                     "TORCHELASTIC_RUN_ID", "MASTER_PORT", "WORLD_SIZE"});
    if (starter.spawn_index && launch.slot.starts_with('+')) job += process_name(::getppid());
  }
  if (job.empty()) job = rendezvous_of(starter.command);
  if (job.empty()) {
    static std::uint64_t launches = 0;
    job = fmt::format("{} {}", process_name(::getpid()), ++launches);
  }
  launch.job = fmt::format("{:016x}", hash_text(job));
  return launch;
}

Launch launch_of(const std::filesystem::path& process_folder) {
  return Launch::parse(first_line_of(launch_path(process_folder)));
}

void note_launch_in(const std::filesystem::path& process_folder, std::string_view text) {
  if (!(std::ofstream(launch_path(process_folder)) << text << '\n' << std::flush))
    throw system_failure("cannot write " + launch_path(process_folder).string(), errno);
}

}  // namespace opscope
