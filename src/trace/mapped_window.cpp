#include "trace/mapped_window.h"

#include <sys/mman.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <utility>

namespace opscope {
namespace {

thread_local MappedWindow* window_being_written = nullptr;

struct sigaction programs_action{};

// The program's handler may hand the signal back to the one that it replaced, or return to the same fault.
void pass_on(int number, siginfo_t* info, void* context) {
  thread_local bool is_passing_on = false;
  thread_local const void* last_fault = nullptr;
  const bool is_fault = info->si_code > 0;
  const bool is_back = is_passing_on || (is_fault && std::exchange(last_fault, info->si_addr) == info->si_addr);
  const auto handler = programs_action.sa_handler;
  if (handler == SIG_IGN && !is_fault) return;
  if (is_back || handler == SIG_DFL || handler == SIG_IGN) {
    std::signal(number, SIG_DFL);
    std::raise(number);
    return;
  }
  is_passing_on = true;
  if ((programs_action.sa_flags & SA_SIGINFO) != 0) {
    programs_action.sa_sigaction(number, info, context);
  } else {
    handler(number);
  }
  is_passing_on = false;
}

// It does not go by the address, which is missing if a later handler has passed the signal on.
void on_bus_error(int number, siginfo_t* info, void* context) {
  if (window_being_written == nullptr || !window_being_written->abandon()) pass_on(number, info, context);
}

}  // namespace

MappedWindow::MappedWindow(int file, std::uint64_t first_byte, std::size_t length)
    : first_byte_(first_byte), length_(length) {
  void* const memory =
      ::mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, file, static_cast<off_t>(first_byte));
  if (memory == MAP_FAILED) return;
#ifdef MADV_POPULATE_WRITE
  ::madvise(memory, length, MADV_POPULATE_WRITE);  // one call is cheaper than a fault for each page
#endif
  memory_ = static_cast<char*>(memory);
  guard_mapped_windows();
}

MappedWindow::~MappedWindow() {
  if (is_mapped()) ::munmap(memory_, length_);
}

bool MappedWindow::write_block(std::uint64_t at, std::uint64_t header, std::string_view payload) {
  char* const out = memory_ + (at - first_byte_);
  MappedWindow*& being_written = window_being_written;
  being_written = this;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  std::ranges::copy(payload, out + sizeof header);
  std::atomic_thread_fence(std::memory_order_release);
  std::memcpy(out, &header, sizeof header);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  being_written = nullptr;
  // The next block would otherwise wait for memory.
  const std::size_t total = sizeof header + payload.size();
  for (std::size_t ahead = total; ahead < total + 512; ahead += 64) __builtin_prefetch(out + ahead, 1);
  return !is_lost_.load(std::memory_order_relaxed);
}

bool MappedWindow::abandon() noexcept {
  is_lost_ = true;
  return ::mmap(memory_, length_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
}

void guard_mapped_windows() {
  struct sigaction action{};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART;
  struct sigaction replaced{};
  if (::sigaction(SIGBUS, &action, &replaced) == 0 && replaced.sa_sigaction != on_bus_error) programs_action = replaced;
}

}  // namespace opscope
