#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

#include "base/held_file.h"
#include "trace/mapped_window.h"

namespace opscope {

enum class WriteMethod : std::uint8_t {
  kMapped,  // falls back to kPlain on a file system that cannot reserve space or map it
  kPlain,
};

// Appends blocks to a new file. A block survives the process's death as soon as append() returns.
class BlockWriter {
 public:
  BlockWriter(std::filesystem::path path, WriteMethod method);
  BlockWriter(const BlockWriter&) = delete;
  BlockWriter& operator=(const BlockWriter&) = delete;
  ~BlockWriter();

  // Throws Error when the disk is full or the file is lost. What was appended before stays valid.
  void append(std::string_view payload);

  const std::filesystem::path& path() const { return file_.path(); }
  void note_moved_to(const std::filesystem::path& path) { file_.note_renamed(path); }
  std::uint64_t size() const { return size_; }

 private:
  void map_window(std::size_t needed);

  HeldFile file_;
  WriteMethod method_;
  std::uint64_t size_ = 0;
  std::optional<MappedWindow> window_;
};

}  // namespace opscope
