#include "sandbox/sandbox.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <sstream>

#include "base/error.h"
#include "base/file_descriptor.h"
#include "base/files.h"
#include "base/numbers.h"
#include "sandbox/supervisor.h"

namespace opscope {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kReady = "ready";

// A store to memory is no system call.
void refuse_writable_mappings(const SandboxRules& rules) {
  std::istringstream maps(read_file("/proc/self/maps"));
  for (std::string line; std::getline(maps, line);) {
    std::string range;
    std::string mode;
    std::istringstream(line) >> range >> mode;
    if (!mode.starts_with("rw") || !mode.ends_with('s') || line.find('/') == std::string::npos) continue;
    const fs::path file = line.substr(line.find('/'));
    // Libraries share memory between processes through files in /dev/shm.
    if (std::error_code ignored;
        fs::is_regular_file(file, ignored) && !file.string().starts_with("/dev/") && !rules.is_exempt(file))
      throw Error(file.string() + " is mapped into memory for writing; close it, or open it read-only");
  }
}

std::string receive(int channel) {
  std::array<char, 1024> message{};
  const ssize_t size = TEMP_FAILURE_RETRY(::recv(channel, message.data(), message.size(), 0));
  return {message.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
}

void send(int channel, std::string_view message) { ::send(channel, message.data(), message.size(), MSG_NOSIGNAL); }

// A copy of a pipe's end would keep its reader waiting, and a copy of a lock would keep that taken.
void close_all_but_errors_and(int channel) {
  std::vector<int> numbers;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc/self/fd"))
    numbers.push_back(parse_number<int>(entry.path().filename().string()).value_or(-1));
  for (const int number : numbers) {
    if (number != channel && number != STDERR_FILENO) ::close(number);
  }
}

[[noreturn]] void supervise(pid_t program, int channel, const SandboxRules& rules) {
  try {
    // Signals for the job are not meant for it. It ends when the job has.
    sigset_t all;
    sigfillset(&all);
    ::sigprocmask(SIG_SETMASK, &all, nullptr);
    std::signal(SIGCHLD, SIG_DFL);
    ::setsid();
    ::prctl(PR_SET_NAME, "opscope-sandbox");
    Supervisor supervisor(rules);
    close_all_but_errors_and(channel);
    send(channel, std::to_string(::getpid()));
    receive(channel);
    const std::string failure = supervisor.attach(program);
    send(channel, failure.empty() ? kReady : failure);
    supervisor.run();
  } catch (const std::exception& error) {
    send(channel, error.what());
  }
  ::_exit(0);
}

}  // namespace

void enter_sandbox(const SandboxRules& rules) {
  refuse_writable_mappings(rules);
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
    throw system_failure("cannot make a socket", errno);
  const FileDescriptor channel(ends[0]);
  const pid_t program = ::getpid();
  // As a grandchild, the supervisor is none of the processes that the program waits for.
  const pid_t middle = ::fork();
  if (middle == 0) {
    if (::fork() == 0) supervise(program, ends[1], rules);
    ::_exit(0);
  }
  ::close(ends[1]);
  if (middle > 0) TEMP_FAILURE_RETRY(::waitpid(middle, nullptr, 0));

  std::string answer = receive(channel.get());
  if (const auto supervisor = parse_number<pid_t>(answer)) {
    ::prctl(PR_SET_PTRACER, *supervisor);
    send(channel.get(), kReady);
    answer = receive(channel.get());
  }
  if (answer != kReady) throw Error(answer.empty() ? "cannot start a process" : answer);
}

void leave_sandbox() { ::rmdir(kSandboxMarker); }

bool is_in_sandbox() { return ::access(kSandboxMarker, F_OK) == 0; }

}  // namespace opscope
