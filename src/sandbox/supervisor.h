#pragma once

#include <map>
#include <string>

#include "sandbox/interceptor.h"

namespace opscope {

// Stops every thread of a program at each system call, and keeps track of the threads and processes that it starts.
class Supervisor {
 public:
  explicit Supervisor(const SandboxRules& rules) : interceptor_(rules) {}

  // Returns why it could not, or nothing.
  std::string attach(pid_t program);

  // Until no thread is left. If this process dies, so do they.
  void run();

 private:
  void on_stop(pid_t id, int status);
  void on_system_call(Tracee& tracee);
  Tracee& tracee_of(pid_t id);
  void release(TracedProcess& process);
  void forget(pid_t id);

  Interceptor interceptor_;
  std::map<pid_t, TracedProcess> processes_;
  std::map<pid_t, Tracee> threads_;
};

}  // namespace opscope
