#include "trace/block_writer.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <string>

#include "base/error.h"
#include "trace/block_format.h"

namespace opscope {
namespace {

constexpr std::uint64_t kSmallestWindow = 64 << 10;  // a multiple of every page size
constexpr std::uint64_t kLargestWindow = 1 << 20;

template <class T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace

BlockWriter::BlockWriter(std::filesystem::path path, WriteMethod method)
    : file_(std::move(path), O_RDWR | O_CREAT | O_EXCL), method_(method) {
  // Before any space is reserved, or a reader could find zeros in its place.
  file_.write(bytes_of(FileHeader{}), 0);
  size_ = sizeof(FileHeader);
}

BlockWriter::~BlockWriter() {
  window_.reset();
  // If this fails, the reserved space stays, which readers pass over.
  try {
    [[maybe_unused]] const int result = ::ftruncate(file_.descriptor(), static_cast<off_t>(size_));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

void BlockWriter::append(std::string_view payload) {
  if (payload.empty()) return;
  if (payload.size() > kLargestBlock) throw Error("a record is too large for " + path().string());
  const BlockHeader header{static_cast<std::uint32_t>(payload.size()), block_checksum(payload)};
  const std::size_t total = sizeof header + payload.size();
  if (method_ == WriteMethod::kMapped && (!window_ || size_ + total > window_->end_byte())) map_window(total);
  if (!window_) {
    file_.write(std::string(bytes_of(header)).append(payload), size_);
  } else if (!window_->write_block(size_, std::bit_cast<std::uint64_t>(header), payload)) {
    throw Error(path().string() + " was cut short or lost while it was being written");
  }
  size_ += total;
}

void BlockWriter::map_window(std::size_t needed) {
  window_.reset();
  const std::uint64_t start = size_ - size_ % kSmallestWindow;
  const std::uint64_t length = size_ - start + needed + std::clamp(size_, kSmallestWindow, kLargestWindow);
  // With the reservation a full disk is an error that says so.
  if (::fallocate(file_.descriptor(), 0, static_cast<off_t>(start), static_cast<off_t>(length)) == 0) {
    // Written zeros enter the page cache at half the cost of pages that are faulted in.
    static constexpr std::array<char, kSmallestWindow> kZeros{};
    for (std::uint64_t at = start + kZeros.size(); at + kZeros.size() <= start + length; at += kZeros.size()) {
      file_.write({kZeros.data(), kZeros.size()}, at);
    }
    if (window_.emplace(file_.descriptor(), start, length).is_mapped()) return;
  }
  window_.reset();
  method_ = WriteMethod::kPlain;
}

}  // namespace opscope
