#include "base/files.h"

#include <fcntl.h>
#include <iconv.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>

#include "base/error.h"
#include "base/file_descriptor.h"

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

// Without a byte order mark, UTF-16 shows in the zero bytes of its ASCII characters.
const char* utf16_flavour(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE")) return "UTF-16LE";
  if (bytes.starts_with("\xFE\xFF")) return "UTF-16BE";
  const std::string_view head = bytes.substr(0, 256);
  std::size_t zeros[2] = {};
  for (std::size_t i = 0; i < head.size(); ++i) zeros[i % 2] += head[i] == '\0' ? 1 : 0;
  if (std::max(zeros[0], zeros[1]) * 4 <= head.size() || std::min(zeros[0], zeros[1]) * 8 > head.size()) return nullptr;
  return zeros[1] > zeros[0] ? "UTF-16LE" : "UTF-16BE";
}

std::string to_utf8(std::string& bytes, const char* encoding, const std::filesystem::path& file) {
  std::string text(bytes.size() / 2 * 3, '\0');
  iconv_t converter = ::iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    throw system_failure("cannot convert " + file.string() + " from " + encoding, errno);
  }
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  // Half a surrogate pair is passed over.
  while (::iconv(converter, &in, &in_left, &out, &out_left) == static_cast<std::size_t>(-1) && in_left >= 2) {
    in += 2;
    in_left -= 2;
  }
  ::iconv_close(converter);
  text.resize(text.size() - out_left);
  return text;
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

std::string read_text_file(const std::filesystem::path& file, std::size_t most_bytes) {
  std::string text = read_file(file, most_bytes);
  if (const char* encoding = utf16_flavour(text)) text = to_utf8(text, encoding, file);
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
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
