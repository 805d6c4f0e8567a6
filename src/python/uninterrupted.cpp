#include "python/uninterrupted.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <optional>
#include <vector>

namespace opscope::python {
namespace nb = nanobind;
namespace {

struct HeldSignal {
  int number;
  struct sigaction action;
};

// Only the main thread changes these, since Python runs handlers on no other.
std::atomic<bool> is_holding = false;
std::array<std::atomic<bool>, NSIG> has_arrived{};
std::vector<HeldSignal> held_signals;

void send_again(int number) {
  if (has_arrived[number].exchange(false)) ::kill(::getpid(), number);
}

void hold_signal(int number) {
  has_arrived[number] = true;
  // It may have begun on another thread just before the hold ended.
  if (!is_holding) send_again(number);
}

void hold_handled_signals() {
  static const nb::handle getsignal = nb::object(nb::module_::import_("_signal").attr("getsignal")).release();
  struct sigaction hold{};
  hold.sa_handler = hold_signal;
  hold.sa_flags = SA_ONSTACK | SA_RESTART;
  for (int number = 1; number < NSIG; ++number) {
    const bool is_fault = number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL;
    if (is_fault || PyCallable_Check(getsignal(number).ptr()) == 0) continue;
    ::sigaction(number, &hold, &held_signals.emplace_back(HeldSignal{number}).action);
  }
}

void restore_handlers() {
  for (const auto& [number, action] : held_signals) {
    // A handler that was due may have set another.
    struct sigaction replaced{};
    if (::sigaction(number, &action, &replaced) == 0 && replaced.sa_handler != hold_signal)
      ::sigaction(number, &replaced, nullptr);
  }
  is_holding = false;
}

// A fork makes its thread the main one.
thread_local std::optional<bool> known_as_main;

bool is_main_thread() {
  [[maybe_unused]] static const int registered = ::pthread_atfork(nullptr, nullptr, [] { known_as_main = true; });
  if (!known_as_main) known_as_main = ::syscall(SYS_gettid) == ::getpid();
  return *known_as_main;
}

int raise_again(void* exception) {
  const nb::object raised = nb::steal(static_cast<PyObject*>(exception));
  PyErr_SetObject(raised.type().ptr(), raised.ptr());
  return -1;
}

}  // namespace

Uninterrupted::Uninterrupted() : is_outermost_(!is_holding && is_main_thread()) {
  if (!is_outermost_) return;
  // Another thread may fork meanwhile.
  [[maybe_unused]] static const int registered = ::pthread_atfork(nullptr, nullptr, [] {
    if (is_holding) restore_handlers();
  });
  // First with the signals as they are, since a handler may take long and wait for others.
  run_due_handlers();
  held_signals.clear();
  is_holding = true;
  hold_handled_signals();
  run_due_handlers();
}

Uninterrupted::~Uninterrupted() {
  if (!is_outermost_) return;
  restore_handlers();
  for (const HeldSignal& held : held_signals) send_again(held.number);
  if (interruption_.is_valid()) Py_AddPendingCall(raise_again, interruption_.release().ptr());
}

void Uninterrupted::run_due_handlers() {
  while (Py_MakePendingCalls() != 0) {
    const nb::python_error error;
    if (!interruption_.is_valid()) interruption_ = nb::borrow(error.value());
  }
}

}  // namespace opscope::python
