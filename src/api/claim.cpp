#include "api/claim.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "base/error.h"
#include "base/file_descriptor.h"
#include "base/files.h"
#include "base/process.h"

namespace opscope {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kClaimPrefix = ".opscope-launch-";

fs::path claim_path(const fs::path& recording, const Launch& launch) {
  return recording / fmt::format("{}{}-{}-{}", kClaimPrefix, launch.job, host_name(), ::getpid());
}

bool is_ancestor(std::int64_t process) {
  for (std::int64_t id = ::getppid(); id > 0; id = process_status(id, "PPid")) {
    if (id == process) return true;
  }
  return false;
}

// A process on another machine is known only by its lock, which the file system drops when it dies.
Liveness liveness_by_lock(const fs::path& claim) {
  const FileDescriptor file(::open(claim.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.is_open() && errno == ENOENT) return Liveness::kGone;
  if (::flock(file.get(), LOCK_SH | LOCK_NB) == 0) return Liveness::kGone;
  return errno == EWOULDBLOCK ? Liveness::kRunning : Liveness::kOutOfSight;
}

}  // namespace

Claim::Claim(const fs::path& recording, const Launch& launch)
    : file_(claim_path(recording, launch), O_RDWR | O_CREAT | O_TRUNC), owner_(::getpid()) {
  ::flock(file_.descriptor(), LOCK_EX);
  const std::string text = fmt::format("{}\n{}\n{} {}\n", launch.text(), host_name(), owner_, process_birth(owner_));
  if (const int reason = write_all(file_.descriptor(), text)) {
    ::unlink(file_.path().c_str());
    throw system_failure("cannot write in " + recording.string(), reason);
  }
}

Claim::~Claim() {
  if (owner_ == ::getpid()) ::unlink(file_.path().c_str());
}

std::vector<Claimant> live_claimants(const fs::path& recording) {
  std::vector<Claimant> claimants;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(recording, ignored)) {
    if (!entry.path().filename().string().starts_with(kClaimPrefix)) continue;
    Claimant claimant{.file = entry.path()};
    std::istringstream file(try_read_file(entry.path()).value_or(""));
    std::string launch;
    std::string birth;
    std::getline(std::getline(file, launch), claimant.host) >> claimant.process >> birth;
    // Its owner, on another machine, is still writing it.
    if (birth.empty()) continue;
    claimant.launch = Launch::parse(launch);
    Liveness liveness = process_liveness(claimant.process, birth);
    claimant.is_ancestor = liveness == Liveness::kRunning && is_ancestor(claimant.process);
    if (liveness == Liveness::kOutOfSight) liveness = liveness_by_lock(entry.path());
    claimant.is_certain = liveness == Liveness::kRunning;
    if (liveness == Liveness::kGone) {
      fs::remove(entry.path(), ignored);
    } else {
      claimants.push_back(std::move(claimant));
    }
  }
  return claimants;
}

}  // namespace opscope
