#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/file_descriptor.h"

namespace opscope {

// Yields the valid blocks at the start of a file, which may still be growing.
class BlockReader {
 public:
  // `offset` is that of a block, or 0. Throws Error if the file cannot be read or has a newer format.
  explicit BlockReader(std::filesystem::path path, std::uint64_t offset = 0);

  // The payload stays valid until the next call. After an empty answer, a later call looks again.
  std::optional<std::string_view> next();

  // Why next() last gave nothing; empty if it simply reached the end of what is written.
  const std::string& damage() const { return damage_; }

  std::uint64_t valid_bytes() const { return offset_; }  // so far

  // The warning for giving up at the block that was last returned, or refused.
  std::string warning(std::string_view reason) const;

 private:
  std::string_view peek(std::size_t count);
  std::optional<std::string_view> read_block();
  bool skip_file_header();
  std::nullopt_t stop(std::string damage);

  std::filesystem::path path_;
  FileDescriptor file_;
  std::string buffer_;
  std::size_t consumed_ = 0;  // of buffer_
  std::uint64_t offset_ = 0;
  std::uint64_t block_offset_ = 0;
  std::string damage_;
};

}  // namespace opscope
