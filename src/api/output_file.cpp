#include "api/output_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <strings.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "base/file_descriptor.h"
#include "base/files.h"
#include "trace/folder.h"
#include "trace/vitals_file.h"

namespace opscope {
namespace fs = std::filesystem;

void check_output_file(const fs::path& file, const std::vector<std::string>& inputs) {
  const std::string action = "cannot write " + file.string();
  const fs::path folder = file.parent_path();
  std::error_code ignored;
  for (const std::string& input : inputs) {
    if (fs::equivalent(input, file, ignored)) throw Error(file.string() + " is an input; write to another file");
  }
  if (file == exit_file_path(folder) && fs::exists(index_path(folder), ignored))
    throw Error(file.string() + " is part of a recording; write to another file");
  if (fs::is_directory(file, ignored)) throw system_failure(action, EISDIR);
  if (fs::is_other(file, ignored)) throw Error(action + ": it is not a plain file");
  if (::access((folder / ".").c_str(), W_OK | X_OK) != 0) throw system_failure(action, errno);
}

void replace_atomically(const fs::path& file, const std::function<void(const fs::path& draft)>& write) {
  check_output_file(file);
  const fs::path draft = file.parent_path() / fmt::format(".opscope-{}.part", ::syscall(SYS_gettid));
  std::error_code error;
  try {
    write(draft);
    // A report holds source lines, and its owner may have made it private.
    if (const auto old = fs::status(file, error); !error) fs::permissions(draft, old.permissions(), error);
    fs::rename(draft, file, error);
    if (error) throw Error(error.message());
  } catch (const std::exception& failure) {
    fs::remove(draft, error);
    throw Error(fmt::format("cannot write {}: {}", file.string(), failure.what()));
  }
}

void write_atomically(const std::string& path, std::string_view text) {
  replace_atomically(path, [&](const fs::path& draft) {
    const FileDescriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    int error = file.is_open() ? write_all(file.get(), text) : errno;
    if (error == 0 && ::fsync(file.get()) != 0) error = errno;
    if (error != 0) throw Error(std::generic_category().message(error));
  });
}

bool has_extension(const fs::path& file, const char* extension) {
  return ::strcasecmp(file.extension().c_str(), extension) == 0;
}

}  // namespace opscope
