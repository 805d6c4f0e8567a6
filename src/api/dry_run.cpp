#include "api/dry_run.h"

#include <pwd.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "sandbox/sandbox.h"
#include "trace/own_files.h"

namespace opscope {
namespace fs = std::filesystem;
namespace {

// Empty if it is not set.
fs::path path_from_environment(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

fs::path made_for_real(const fs::path& folder) {
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  return fs::weakly_canonical(folder, ignored);
}

}  // namespace

fs::path adapter_cache() {
  if (const fs::path chosen = path_from_environment("OPSCOPE_CACHE"); !chosen.empty()) return fs::absolute(chosen);
  if (const fs::path caches = path_from_environment("XDG_CACHE_HOME"); !caches.empty()) return caches / "opscope";
  fs::path home = path_from_environment("HOME");
  if (const passwd* user = home.empty() ? ::getpwuid(::getuid()) : nullptr) home = user->pw_dir;
  return home / ".cache" / "opscope";
}

void protect_files(const fs::path& recording, bool guards_torch) {
  const fs::path folder = made_for_real(recording);
  const std::string adapters = made_for_real(adapter_cache()) / "adapter-";
  SandboxRules rules{.is_exempt = [&](const fs::path& path) {
    return path.native().starts_with(adapters) ||
           (path.native().starts_with(folder.native()) && belongs_to_recording(folder, path));
  }};
  if (guards_torch) {
    rules.guarded_file = "libtorch_python.so";
    rules.guard_message =
        "a Python was killed as it loaded torch without opscope, which would have run the real job. Have the launcher "
        "keep PYTHONPATH and PYTHON_OPSCOPE_RUN, and start Python without -S";
  }
  try {
    enter_sandbox(rules);
  } catch (const Error& error) {
    throw Error(std::string("the program is not started, since it could not keep your files from changing: ") +
                error.what());
  }
}

}  // namespace opscope
