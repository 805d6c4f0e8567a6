#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "base/held_file.h"

namespace opscope::live {

// Holds nothing back, so that a crash loses no line. If a write fails it warns, once, and drops the rest.
class LogFile {
 public:
  LogFile() = default;  // standard error

  // The first time that this process opens a file, it empties it. Throws Error.
  explicit LogFile(const std::filesystem::path& path);

  void write(std::string_view text);

 private:
  std::shared_ptr<HeldFile> file_;
  bool has_failed_ = false;
};

}  // namespace opscope::live
