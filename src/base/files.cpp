#include "base/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>

#include "base/error.h"
#include "base/file_descriptor.h"
#include "base/strings.h"
#include "base/utf8.h"

namespace opscope {
namespace {

// Returns 0 or the error's number.
int read_into(std::string& bytes, const std::filesystem::path& file, std::size_t most_bytes) {
  const FileDescriptor descriptor(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!descriptor.is_open() || ::fstat(descriptor.get(), &status) != 0) return errno;
  // The size is only a guess: a log may grow, and a pipe has none.
  bytes.reserve(std::min(most_bytes, static_cast<std::size_t>(status.st_size)));
  std::array<char, 16384> block{};
  while (const ssize_t count =
             ::read(descriptor.get(), block.data(), std::min(block.size(), most_bytes - bytes.size()))) {
    if (count < 0 && errno != EINTR) return errno;
    if (count > 0) bytes.append(block.data(), static_cast<std::size_t>(count));
  }
  return 0;
}

}  // namespace

std::string read_file(const std::filesystem::path& file, std::size_t most_bytes) {
  std::string bytes;
  if (const int error = read_into(bytes, file, most_bytes)) throw system_failure("cannot read " + file.string(), error);
  return bytes;
}

std::optional<std::string> try_read_file(const std::filesystem::path& file, std::size_t most_bytes) {
  std::string bytes;
  if (read_into(bytes, file, most_bytes) != 0) return std::nullopt;
  return bytes;
}

std::string first_line_of(const std::filesystem::path& file) {
  return std::string(first_line(try_read_file(file).value_or("")));
}

std::string read_text_file(const std::filesystem::path& file, std::size_t most_bytes) {
  return with_plain_spaces(decoded_text(read_file(file, most_bytes)));
}

int write_all(int descriptor, std::string_view bytes, std::optional<std::uint64_t> offset) noexcept {
  while (!bytes.empty()) {
    const ssize_t written = offset ? ::pwrite(descriptor, bytes.data(), bytes.size(), static_cast<off_t>(*offset))
                                   : ::write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return written < 0 ? errno : ENOSPC;
    bytes.remove_prefix(static_cast<std::size_t>(written));
    if (offset) *offset += static_cast<std::uint64_t>(written);
  }
  return 0;
}

}  // namespace opscope
