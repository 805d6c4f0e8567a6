#include "trace/block_writer.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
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
    : path_(std::move(path)),
      file_(::open(path_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666)),
      method_(method) {
  if (!file_.is_open()) throw system_failure("cannot create " + path_.string(), errno);
  // Before any space is reserved, or a reader could find zeros in its place.
  write_plainly(bytes_of(FileHeader{}), 0);
  size_ = sizeof(FileHeader);
}

BlockWriter::~BlockWriter() {
  unmap_window();
  // If this fails, the reserved space stays, which readers pass over.
  [[maybe_unused]] const int result = ::ftruncate(file_.get(), static_cast<off_t>(size_));
}

void BlockWriter::append(std::string_view payload) {
  if (payload.empty()) return;
  if (payload.size() > kLargestBlock) throw Error("a record is too large for " + path_.string());
  const BlockHeader header{static_cast<std::uint32_t>(payload.size()), block_checksum(payload)};
  const std::size_t total = sizeof header + payload.size();
  if (method_ == WriteMethod::kMapped && (size_ + total <= window_end_ || map_window(total))) {
    char* const out = window_ + (size_ - window_start_);
    // The header goes last and in one store, so that a block cut short by a kill looks unwritten rather than damaged.
    std::ranges::copy(payload, out + sizeof header);
    std::atomic_thread_fence(std::memory_order_release);
    std::memcpy(out, &header, sizeof header);
    // The next block would otherwise wait for memory.
    for (std::size_t ahead = total; ahead < total + 512; ahead += 64) __builtin_prefetch(out + ahead, 1);
  } else {
    write_plainly(std::string(bytes_of(header)).append(payload), size_);
  }
  size_ += total;
}

bool BlockWriter::map_window(std::size_t needed) {
  unmap_window();
  const std::uint64_t start = size_ - size_ % kSmallestWindow;
  const std::uint64_t length = size_ - start + needed + std::clamp(size_, kSmallestWindow, kLargestWindow);
  // Without the reservation a full disk would be a SIGBUS in the user's job.
  if (::fallocate(file_.get(), 0, static_cast<off_t>(start), static_cast<off_t>(length)) == 0) {
    // Written zeros enter the page cache at half the cost of pages that are faulted in.
    static constexpr std::array<char, kSmallestWindow> kZeros{};
    for (std::uint64_t at = start + kZeros.size(); at + kZeros.size() <= start + length; at += kZeros.size()) {
      write_plainly({kZeros.data(), kZeros.size()}, at);
    }
    void* const memory =
        ::mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), static_cast<off_t>(start));
    if (memory != MAP_FAILED) {
#ifdef MADV_POPULATE_WRITE
      ::madvise(memory, length, MADV_POPULATE_WRITE);  // one call is cheaper than a fault for each page
#endif
      window_ = static_cast<char*>(memory);
      window_start_ = start;
      window_end_ = start + length;
      return true;
    }
  }
  method_ = WriteMethod::kPlain;
  return false;
}

void BlockWriter::unmap_window() {
  if (window_ != nullptr) ::munmap(window_, window_end_ - window_start_);
  window_ = nullptr;
  window_start_ = window_end_ = 0;
}

void BlockWriter::write_plainly(std::string_view bytes, std::uint64_t offset) {
  while (!bytes.empty()) {
    const ssize_t written = ::pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) throw system_failure("cannot write " + path_.string(), written < 0 ? errno : ENOSPC);
    bytes.remove_prefix(static_cast<std::size_t>(written));
    offset += static_cast<std::uint64_t>(written);
  }
}

}  // namespace opscope
