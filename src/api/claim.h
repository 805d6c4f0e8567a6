// A file in a recording's folder that says, while a launch lasts, that the folder is in use.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <vector>

#include "api/launch.h"
#include "base/held_file.h"

namespace opscope {

class Claim {
 public:
  // Throws Error.
  Claim(const std::filesystem::path& recording, const Launch& launch);
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim();

 private:
  HeldFile file_;
  pid_t owner_;  // a forked child leaves it alone
};

struct Claimant {
  Launch launch;
  std::filesystem::path file;
  std::string host;
  std::int64_t process = 0;
  bool is_ancestor = false;  // of this process
  bool is_certain = true;    // false if it is on another machine, and the file system has no locks
};

// Those that may still be running. The claims of the others are deleted.
std::vector<Claimant> live_claimants(const std::filesystem::path& recording);

}  // namespace opscope
