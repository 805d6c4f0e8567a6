#include "record/fatal_signals.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <deque>

#include "trace/vitals_file.h"

namespace opscope {
namespace {

constexpr int kFaults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
constexpr int kRequests[] = {SIGTERM, SIGHUP, SIGINT};

struct Destination {
  std::string path;
  pid_t process;  // a forked child inherits the handlers
};

std::atomic<const Destination*> destination = nullptr;

// Never freed, since a handler on another thread may be reading it.
Destination* new_destination(const std::filesystem::path& process_folder) {
  static auto* const all = new std::deque<Destination>;
  return &all->emplace_back(Destination{exit_file_path(process_folder), ::getpid()});
}

using Handler = void (*)(int);

Handler handler_of(int number) {
  struct sigaction current{};
  ::sigaction(number, nullptr, &current);
  return current.sa_handler;
}

void set_handler(int number, Handler handler) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_ONSTACK | SA_RESTART;
  ::sigaction(number, &action, nullptr);
}

void note_and_die(int number) {
  // The program's own handler is calling the one that it replaced, and whether to end is for that one to decide.
  if (handler_of(number) != note_and_die && std::ranges::count(kRequests, number) != 0) return;
  const int saved_errno = errno;
  if (const Destination* const to = destination; to != nullptr && to->process == ::getpid()) {
    write_exit_file(to->path.c_str(), {.by_signal = true, .number = number});
  }
  set_handler(number, SIG_DFL);
  // It is blocked until this returns, so a core dump shows the place of the fault.
  ::raise(number);
  errno = saved_errno;
}

void exchange_handlers(Handler from, Handler to) {
  const auto exchange = [&](int number) {
    if (handler_of(number) == from) set_handler(number, to);
  };
  std::ranges::for_each(kFaults, exchange);
  // The first process of a container outlives the requests that it does not handle.
  if (::getpid() != 1) std::ranges::for_each(kRequests, exchange);
}

}  // namespace

void note_fatal_signals_in(const std::filesystem::path& process_folder) {
  destination = new_destination(process_folder);
  exchange_handlers(SIG_DFL, note_and_die);
}

void stop_noting_fatal_signals() {
  exchange_handlers(note_and_die, SIG_DFL);
  destination = nullptr;
}

void note_failing_exit_in(const std::filesystem::path& process_folder) {
  const auto note = [](int status, void* place) {
    const auto& to = *static_cast<const Destination*>(place);
    if (status != 0 && to.process == ::getpid()) write_exit_file(to.path.c_str(), {.number = status});
  };
  ::on_exit(note, new_destination(process_folder));
}

}  // namespace opscope
