#include "import/text_file.h"

#include <fcntl.h>
#include <iconv.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>

#include "base/error.h"
#include "base/file_descriptor.h"

namespace opscope {
namespace {

std::string read_bytes(const std::filesystem::path& file, std::size_t most_bytes) {
  const FileDescriptor descriptor(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!descriptor.is_open() || ::fstat(descriptor.get(), &status) != 0) {
    throw system_failure("cannot open " + file.string(), errno);
  }
  std::string bytes(std::min(most_bytes, static_cast<std::size_t>(status.st_size)), '\0');
  std::size_t size = 0;
  while (size < bytes.size()) {
    const auto count = ::read(descriptor.get(), bytes.data() + size, bytes.size() - size);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw system_failure("cannot read " + file.string(), errno);
    if (count > 0) size += static_cast<std::size_t>(count);
  }
  bytes.resize(size);
  return bytes;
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

std::string read_text_file(const std::filesystem::path& file, std::size_t most_bytes) {
  std::string text = read_bytes(file, most_bytes);
  if (const char* encoding = utf16_flavour(text)) text = to_utf8(text, encoding, file);
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

}  // namespace opscope
