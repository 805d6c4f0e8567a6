#include "api/live/log_file.h"

#include <cerrno>
#include <set>

#include "base/error.h"
#include "base/log.h"

namespace opscope::live {

LogFile::LogFile(const std::filesystem::path& path) : path_(std::filesystem::absolute(path)) {
  static std::set<std::filesystem::path> opened;
  std::error_code error;
  std::filesystem::create_directories(path_.parent_path(), error);
  if (error) throw system_failure("cannot create " + path_.parent_path().string(), error.value());
  std::FILE* const file = std::fopen(path_.c_str(), opened.contains(path_) ? "ae" : "we");
  if (file == nullptr) throw system_failure("cannot write " + path_.string(), errno);
  file_.reset(file, [](std::FILE* open) { std::fclose(open); });
  opened.insert(path_);
}

void LogFile::write(std::string_view text) {
  if (has_failed_) return;
  std::FILE* const out = file_ ? file_.get() : stderr;
  has_failed_ = std::fwrite(text.data(), 1, text.size(), out) != text.size() || std::fflush(out) != 0;
  if (has_failed_ && file_) warn(system_failure("nothing more is written to " + path_.string(), errno).what());
}

}  // namespace opscope::live
