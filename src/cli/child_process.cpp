#include "cli/child_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "base/error.h"
#include "base/file_descriptor.h"
#include "cli/commands.h"

namespace opscope::cli {
namespace {

sigset_t awaited_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM})
    sigaddset(&signals, number);
  return signals;
}

// Writes errno to `failure_pipe` if it cannot.
[[noreturn]] void become(const Arguments& command, const std::function<void()>& prepare, const sigset_t& mask,
                         int failure_pipe) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    if (prepare) prepare();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "opscope: %s\n", error.what());
    ::_exit(kTrouble);
  }
  ::sigprocmask(SIG_SETMASK, &mask, nullptr);
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  ::execvp(words.front(), words.data());
  const int error = errno;
  [[maybe_unused]] const auto written = ::write(failure_pipe, &error, sizeof error);
  ::_exit(127);
}

int relay_signals_until_exit(pid_t child, const sigset_t& signals) {
  for (;;) {
    siginfo_t signal{};
    if (::sigwaitinfo(&signals, &signal) < 0) continue;
    if (int status = 0; signal.si_signo == SIGCHLD) {
      if (::waitpid(child, &status, WNOHANG) == child) return status;
    } else if (signal.si_code != SI_KERNEL || signal.si_signo == SIGHUP) {
      // The terminal's Ctrl-C has reached the child already.
      ::kill(child, signal.si_signo);
    }
  }
}

}  // namespace

void require_program(const std::string& name) {
  const char* const path = std::getenv("PATH");
  // An empty folder is the present one. Without PATH, execvp has a default of its own.
  std::istringstream folders(
      name.find('/') != std::string::npos ? ":" : std::string(path != nullptr ? path : "/bin:/usr/bin") + ":");
  int cause = ENOENT;
  for (std::string folder; std::getline(folders, folder, ':');) {
    const std::filesystem::path file = std::filesystem::path(folder) / name;
    std::error_code ignored;
    if (!std::filesystem::exists(file, ignored)) continue;
    if (std::filesystem::is_regular_file(file, ignored) && ::access(file.c_str(), X_OK) == 0) return;
    cause = EACCES;
  }
  throw system_failure("cannot start " + name, cause);
}

int run_child(const Arguments& command, const std::function<void()>& prepare) {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) throw system_failure("cannot start " + command.front(), errno);
  const FileDescriptor failures(ends[0]);
  const sigset_t signals = awaited_signals();
  sigset_t original_mask;
  std::signal(SIGCHLD, SIG_DFL);
  ::sigprocmask(SIG_BLOCK, &signals, &original_mask);

  const pid_t child = ::fork();
  if (child == 0) become(command, prepare, original_mask, ends[1]);
  int error = child < 0 ? errno : 0;
  ::close(ends[1]);
  const bool has_started = child > 0 && ::read(failures.get(), &error, sizeof error) <= 0;
  const int status = child > 0 ? relay_signals_until_exit(child, signals) : 0;
  ::sigprocmask(SIG_SETMASK, &original_mask, nullptr);
  if (!has_started) throw system_failure("cannot start " + command.front(), error);
  return status;
}

int exit_like(int status) {
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  // A core dump of this process would replace the child's.
  const rlimit no_core{0, 0};
  ::setrlimit(RLIMIT_CORE, &no_core);
  ::prctl(PR_SET_DUMPABLE, 0);
  std::fflush(nullptr);
  std::signal(WTERMSIG(status), SIG_DFL);
  std::raise(WTERMSIG(status));
  return 128 + WTERMSIG(status);
}

}  // namespace opscope::cli
