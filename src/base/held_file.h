#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <utility>

namespace opscope {

// A file that stays open inside the user's program, which may close any descriptor and get its number for a file of
// its own.
class HeldFile {
 public:
  // The flags are open(2)'s. Throws Error.
  HeldFile(std::filesystem::path path, int flags);
  HeldFile(const HeldFile&) = delete;
  HeldFile& operator=(const HeldFile&) = delete;
  ~HeldFile();

  // To be used at once. Opens the file again if it was closed. Throws Error if it is gone or has been replaced.
  int descriptor();

  // All of the bytes; without an offset, at the file's own position. Throws Error.
  void write(std::string_view bytes, std::optional<std::uint64_t> offset = {});

  const std::filesystem::path& path() const { return path_; }
  void note_renamed(std::filesystem::path path) { path_ = std::move(path); }

 private:
  using Identity = std::pair<dev_t, std::uint64_t>;

  static std::optional<Identity> identity_of(int number);

  std::filesystem::path path_;
  int flags_;
  int number_;
  std::optional<Identity> identity_;
};

// Whether descriptor 1 or 2 is still a standard stream, rather than a file that took its number after it was closed.
bool is_standard_stream(int number) noexcept;

}  // namespace opscope
