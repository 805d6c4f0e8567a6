#pragma once

#include <filesystem>
#include <string>

namespace opscope {

// The commit that is checked out in the repository around `folder`, or nothing. Starts no process.
std::string git_commit(const std::filesystem::path& folder);

}  // namespace opscope
