// How one input stands for several files, and where the seeds come from.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "scratch_folder.h"

namespace opscope::fuzz {

inline constexpr std::string_view kNextFile = "\n--next file--\n";

// Removes it, and the separator after it, from the front.
inline std::string_view take_part(std::string_view& bytes, std::string_view separator = kNextFile) {
  const std::string_view part = bytes.substr(0, bytes.find(separator));
  bytes.remove_prefix(std::min(bytes.size(), part.size() + separator.size()));
  return part;
}

inline std::filesystem::path in_project(const std::filesystem::path& path) { return OPSCOPE_SOURCE / path; }

inline std::vector<std::string> contents(std::initializer_list<const char*> paths) {
  std::vector<std::string> texts;
  for (const char* path : paths) texts.push_back(file_bytes(in_project(path)));
  return texts;
}

// For a job that may refuse even a sound input, as `memory` does a watched run.
void attempt(const auto& job) {
  try {
    job();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next job is still to be tried
  }
}

}  // namespace opscope::fuzz
