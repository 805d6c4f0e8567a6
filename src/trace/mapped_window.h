#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace opscope {

// A part of a file, mapped for writing. If the file is cut short, or a network file system gives it up, a write gets
// SIGBUS. That costs the window, and not the process.
class MappedWindow {
 public:
  MappedWindow(int file, std::uint64_t first_byte, std::size_t length);
  MappedWindow(const MappedWindow&) = delete;
  MappedWindow& operator=(const MappedWindow&) = delete;
  ~MappedWindow();

  bool is_mapped() const { return memory_ != nullptr; }
  std::uint64_t end_byte() const { return first_byte_ + length_; }

  // The header goes last and in one store, so that a block cut short by a kill looks unwritten rather than damaged.
  // Returns false if the file has been lost.
  bool write_block(std::uint64_t at, std::uint64_t header, std::string_view payload);

  // For the signal handler: puts plain memory in the file's place.
  bool abandon() noexcept;

 private:
  char* memory_ = nullptr;
  std::uint64_t first_byte_;
  std::size_t length_;
  std::atomic<bool> is_lost_ = false;
};

// Puts the handler for SIGBUS in front of any that the program has set since. Other faults still go to that one.
void guard_mapped_windows();

}  // namespace opscope
