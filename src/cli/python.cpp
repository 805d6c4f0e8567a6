#include "cli/python.h"

#include <cstdlib>

#include "base/error.h"

namespace opscope::cli {

std::string python_executable() {
  // Set by the package's console script.
  const char* const executable = std::getenv("OPSCOPE_PYTHON");
  return executable != nullptr && *executable != '\0' ? executable : "python3";
}

std::filesystem::path boot_folder() {
  auto folder = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "_boot";
  if (!std::filesystem::is_directory(folder)) {
    throw Error("this opscope was built without its Python package; install it with pip to record Python programs");
  }
  return folder;
}

}  // namespace opscope::cli
