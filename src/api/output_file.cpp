#include "api/output_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "base/error.h"
#include "base/file_descriptor.h"

namespace opscope {

void refuse_to_replace(const std::string& input, const std::string& output) {
  std::error_code ignored;
  if (std::filesystem::equivalent(input, output, ignored)) throw Error(output + " is an input; write to another file");
}

void write_atomically(const std::string& path, std::string_view text) {
  const std::string draft = fmt::format("{}.{}.part", path, ::gettid());
  const FileDescriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file.is_open()) throw system_failure("cannot write " + path, errno);
  while (!text.empty()) {
    const ssize_t written = ::write(file.get(), text.data(), text.size());
    if (written < 0) break;
    text.remove_prefix(written);
  }
  if (text.empty() && ::fsync(file.get()) == 0 && std::rename(draft.c_str(), path.c_str()) == 0) return;
  const int cause = errno;
  ::unlink(draft.c_str());
  throw system_failure("cannot write " + path, cause);
}

}  // namespace opscope
