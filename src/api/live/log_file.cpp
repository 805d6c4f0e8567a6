#include "api/live/log_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <set>

#include "base/error.h"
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
  if (has_failed_ || (!file_ && !is_standard_stream(STDERR_FILENO))) return;
  try {
    while (!text.empty()) {
      const ssize_t written = ::write(file_ ? file_->descriptor() : STDERR_FILENO, text.data(), text.size());
      if (written < 0 && errno == EINTR) continue;
      if (written <= 0) throw Error(std::generic_category().message(written < 0 ? errno : ENOSPC));
      text.remove_prefix(static_cast<std::size_t>(written));
    }
  } catch (const Error& error) {
    has_failed_ = true;
    if (file_) warn("nothing more is written to " + file_->path().string() + ": " + error.what());
  }
}

}  // namespace opscope::live
