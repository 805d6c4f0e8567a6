#pragma once

#include <filesystem>

namespace opscope {

// Writes a script that runs the op blamed for a NaN or Inf, and its tensors beside it. Returns the path of those.
// Throws an Error that says why, if there is no such op or its tensors were not saved.
std::filesystem::path write_reproducer(const std::filesystem::path& recording, const std::filesystem::path& script,
                                       bool overwrite);

}  // namespace opscope
