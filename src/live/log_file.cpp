#include "live/log_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"

namespace opscope::live {

LogFile::LogFile(const std::filesystem::path& path) {
  static std::set<std::filesystem::path> opened;
  const std::filesystem::path whole = std::filesystem::absolute(path);
  std::error_code error;
  std::filesystem::create_directories(whole.parent_path(), error);
  if (error) throw system_failure("cannot create " + whole.parent_path().string(), error.value());
  file_ = std::make_shared<HeldFile>(whole, O_WRONLY | O_CREAT | O_APPEND | (opened.contains(whole) ? 0 : O_TRUNC));
  opened.insert(whole);
}

void LogFile::write(std::string_view text) {
  if (has_failed_) return;
  if (!file_) {
    has_failed_ = is_standard_stream(STDERR_FILENO) && write_all(STDERR_FILENO, text) != 0;
    return;
  }
  try {
    file_->write(text);
  } catch (const Error& error) {
    has_failed_ = true;
    warn(std::string(error.what()) + "; nothing more is written to it");
  }
}

}  // namespace opscope::live
