#include "api/destination.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>

#include "analysis/vitals.h"
#include "base/error.h"
#include "base/file_descriptor.h"
#include "base/rank.h"
#include "trace/kept_step.h"
#include "trace/own_files.h"

namespace opscope {
namespace fs = std::filesystem;
namespace {

struct Occupant {
  ProcessFolder folder;
  Launch launch;
};

std::vector<Occupant> occupants_of(const fs::path& recording) {
  std::vector<Occupant> occupants;
  for (ProcessFolder& folder : list_process_folders(recording)) {
    if (!holds_trace_files(folder.path)) continue;
    Launch launch = launch_of(folder.path);
    occupants.push_back({std::move(folder), std::move(launch)});
  }
  return occupants;
}

[[noreturn]] void refuse_running(const fs::path& recording, const Claimant& other) {
  throw Error(fmt::format("{} is in use by a job that {} (process {} on {}); choose another folder. {}",
                          recording.string(), other.is_certain ? "is still running" : "may still be running",
                          other.process, other.host,
                          other.is_certain ? "If both are parts of one job, set OPSCOPE_JOB to the same name for both"
                                           : "If it has ended, delete " + other.file.string()));
}

// A task that finds its own slot taken has been started again, and begins the job's next generation.
std::uint64_t generation_of(const Launch& own, const std::vector<Claimant>& peers,
                            const std::vector<Occupant>& occupants) {
  std::uint64_t generation = 0;
  for (const Claimant& peer : peers) generation = std::max(generation, peer.launch.generation);
  // Without slots, only a peer that is still waiting for this task shows that the launch has begun.
  if (own.slot.empty() && !peers.empty()) return generation;
  for (const auto& [folder, launch] : occupants) {
    if (launch.job == own.job) generation = std::max(generation, launch.generation + (launch.slot == own.slot ? 1 : 0));
  }
  return generation;
}

// A job's ranks may outlive the process that launched them.
bool is_running(const ProcessFolder& folder) {
  try {
    return read_process_vitals(folder).state() == RunState::kRunning;
  } catch (const Error&) {
    return false;
  }
}

void clear_for(const Launch& own, const std::vector<Claimant>& peers, std::vector<Occupant> occupants,
               const fs::path& recording, bool overwrite, std::string_view overwrite_option) {
  // A peer that is still busy with the last generation will replace its own part.
  std::erase_if(occupants, [&](const Occupant& occupant) {
    const auto is_its_writer = [&](const Claimant& peer) { return peer.launch.text() == occupant.launch.text(); };
    return (occupant.launch.job == own.job && occupant.launch.generation == own.generation) ||
           std::ranges::any_of(peers, is_its_writer);
  });
  if (std::ranges::any_of(occupants, is_running, &Occupant::folder)) {
    throw Error(fmt::format("{} is in use by a job that is still running; choose another folder", recording.string()));
  }
  if (!occupants.empty() && !overwrite) {
    throw Error(fmt::format("{} already holds a recording; choose another folder, or replace it with {}",
                            recording.string(), overwrite_option));
  }
  for (const Occupant& occupant : occupants) delete_trace(occupant.folder.path);
  if (peers.empty()) {
    for (const fs::path& file : {unrecorded_training_path(recording), bad_step_board_path(recording)})
      ::unlink(file.c_str());
  }
  // An empty folder would pass for a rank that has lost its files, but a peer's may be just that new.
  for (const ProcessFolder& folder : peers.empty() ? list_process_folders(recording) : std::vector<ProcessFolder>{})
    ::rmdir(folder.path.c_str());
}

}  // namespace

std::unique_ptr<Claim> claim_destination(const fs::path& recording, bool overwrite, std::string_view overwrite_option,
                                         const Starter& starter, RecordSettings& settings) {
  if (recording.empty()) throw Error("the folder for the recording has an empty name");
  std::error_code error;
  fs::create_directories(recording, error);
  if (error) throw system_failure("cannot create " + recording.string(), error.value());
  if (::access(recording.c_str(), W_OK) != 0) throw system_failure("cannot write in " + recording.string(), errno);
  if (fs::exists(index_path(recording))) {
    throw Error(fmt::format("{} is one rank's part of a recording; choose another folder", recording.string()));
  }
  // Launches that start together take turns.
  const FileDescriptor turn(::open(recording.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  ::flock(turn.get(), LOCK_EX);

  Launch own = identify_launch(starter);
  const std::vector<Claimant> peers = live_claimants(recording);
  // A rank that the program has started itself, as Lightning does, runs the program's own call to record.
  for (const Claimant& peer : peers) {
    if (peer.is_ancestor && !own.slot.empty()) own.job = peer.launch.job;
  }
  const bool is_restart = number_from_environment("TORCHELASTIC_RESTART_COUNT").value_or(0) > 0;
  for (const Claimant& peer : peers) {
    const bool has_same_slot = !own.slot.empty() && peer.launch.slot == own.slot;
    if (!is_restart && (peer.launch.job != own.job || has_same_slot)) refuse_running(recording, peer);
  }
  if (!is_restart) {
    std::vector<Occupant> occupants = occupants_of(recording);
    own.generation = generation_of(own, peers, occupants);
    clear_for(own, peers, std::move(occupants), recording, overwrite, overwrite_option);
  }
  settings.folder = fs::absolute(recording);
  settings.launch = own.text();
  auto claim = std::make_unique<Claim>(settings.folder, own);
  // A child that another thread has forked meanwhile would hold the lock on.
  ::flock(turn.get(), LOCK_UN);
  return claim;
}

}  // namespace opscope
