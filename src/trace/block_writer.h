#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "base/file_descriptor.h"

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

  // Throws Error when the disk is full. What was appended before stays valid.
  void append(std::string_view payload);

  const std::filesystem::path& path() const { return path_; }
  std::uint64_t size() const { return size_; }

 private:
  bool map_window(std::size_t needed);
  void unmap_window();
  void write_plainly(std::string_view bytes, std::uint64_t offset);

  std::filesystem::path path_;
  FileDescriptor file_;
  WriteMethod method_;
  std::uint64_t size_ = 0;
  char* window_ = nullptr;
  std::uint64_t window_start_ = 0;
  std::uint64_t window_end_ = 0;
};

}  // namespace opscope
