// The Python installation that this program came with.
#pragma once

#include <filesystem>
#include <string>

namespace opscope::cli {

std::string python_executable();

// Holds the sitecustomize module that starts a recording. Throws Error if the Python package is not installed.
std::filesystem::path boot_folder();

}  // namespace opscope::cli
