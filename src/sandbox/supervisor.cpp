#include "sandbox/supervisor.h"

#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/error.h"
#include "base/numbers.h"
#include "base/process.h"

namespace opscope {
namespace {

constexpr long kOptions = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                          PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL;
constexpr int kSystemCallStop = SIGTRAP | 0x80;

}  // namespace

std::string Supervisor::attach(pid_t program) {
  if (!kCanFollowSystemCalls) return "only x86-64 is supported";
  for (bool has_found_more = true; std::exchange(has_found_more, false);) {
    for (const auto& entry : std::filesystem::directory_iterator("/proc/" + std::to_string(program) + "/task")) {
      const pid_t id = parse_number<pid_t>(entry.path().filename().string()).value_or(0);
      if (threads_.contains(id)) continue;
      if (::ptrace(PTRACE_SEIZE, id, nullptr, kOptions) == 0) {
        tracee_of(id);
        ::ptrace(PTRACE_INTERRUPT, id, nullptr, nullptr);
        has_found_more = true;
        continue;
      }
      // It may have ended, or have been started by a thread that is followed already.
      const int reason = errno;
      if (process_birth(id).empty() || process_status(id, "TracerPid") == ::getpid()) continue;
      release(processes_[program]);
      return system_failure("ptrace is turned off here, or a debugger is attached", reason).what();
    }
  }
  return "";
}

void Supervisor::run() {
  int status = 0;
  for (pid_t id = 0; (id = ::waitpid(-1, &status, __WALL)) > 0;) {
    if (WIFSTOPPED(status)) {
      on_stop(id, status);
    } else {
      forget(id);
    }
  }
}

void Supervisor::on_stop(pid_t id, int status) {
  Tracee& tracee = tracee_of(id);
  const int signal = WSTOPSIG(status);
  const int event = status >> 16;
  const bool is_leaving = tracee.process().is_leaving;
  if (signal == kSystemCallStop) on_system_call(tracee);
  if (event == PTRACE_EVENT_EXEC) {
    // A thread that calls exec takes its process's id.
    unsigned long former_id = 0;
    ::ptrace(PTRACE_GETEVENTMSG, id, nullptr, &former_id);
    if (static_cast<pid_t>(former_id) != id) forget(static_cast<pid_t>(former_id));
    tracee.note_exec();
  }
  const long passed_on = event == 0 && signal != kSystemCallStop ? signal : 0;
  if (is_leaving && !tracee.has_changed_call()) {
    ::ptrace(PTRACE_DETACH, id, nullptr, passed_on);
    forget(id);
  } else if (tracee.process().leaver == id) {
    release(tracee.process());
  } else {
    const bool is_suspended = event == PTRACE_EVENT_STOP && signal != SIGTRAP;
    ::ptrace(is_suspended ? PTRACE_LISTEN : PTRACE_SYSCALL, id, nullptr, passed_on);
  }
}

void Supervisor::on_system_call(Tracee& tracee) {
  if (!tracee.read_call()) {
    tracee.finish_call();
  } else if (!tracee.process().is_leaving) {
    interceptor_.intercept(tracee);
    tracee.start_call();
  }
}

Tracee& Supervisor::tracee_of(pid_t id) {
  if (const auto known = threads_.find(id); known != threads_.end()) return known->second;
  const auto [entry, is_new] = processes_.try_emplace(static_cast<pid_t>(process_status(id, "Tgid")));
  TracedProcess& process = entry->second;
  if (is_new) {
    const auto parent = processes_.find(static_cast<pid_t>(process_status(id, "PPid")));
    process = {.id = entry->first, .has_acknowledged = parent == processes_.end() || parent->second.has_acknowledged};
  }
  ++process.threads;
  return threads_.try_emplace(id, id, process).first->second;
}

// Each thread is let go at its next stop. The one that asked goes last, so that it finds all the others free.
void Supervisor::release(TracedProcess& process) {
  process.is_leaving = true;
  for (const auto& [id, tracee] : threads_) {
    if (&tracee.process() == &process && id != process.leaver) ::ptrace(PTRACE_INTERRUPT, id, nullptr, nullptr);
  }
  if (process.leaver != 0 && process.threads == 1) ::ptrace(PTRACE_SYSCALL, process.leaver, nullptr, nullptr);
}

void Supervisor::forget(pid_t id) {
  const auto found = threads_.find(id);
  if (found == threads_.end()) return;
  TracedProcess& process = found->second.process();
  threads_.erase(found);
  if (--process.threads == 0) {
    processes_.erase(process.id);
  } else if (process.is_leaving && process.threads == 1) {
    release(process);
  }
}

}  // namespace opscope
