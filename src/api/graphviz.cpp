#include "api/graphviz.h"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>

#include "base/error.h"
#include "base/file_descriptor.h"
#include "base/files.h"
#include "base/strings.h"
#include "report/text.h"

namespace opscope {
namespace {

// Unlike a pipe, it cannot fill up or raise a signal.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes = {}) : file_(::memfd_create("opscope", MFD_CLOEXEC)) {
    if (!file_.is_open()) throw system_failure("cannot make a file for Graphviz", errno);
    if (const int error = write_all(get(), bytes, 0)) throw system_failure("cannot hand the graph to Graphviz", error);
  }

  int get() const { return file_.get(); }

  std::string read() const { return read_file(fmt::format("/proc/self/fd/{}", get())); }

 private:
  FileDescriptor file_;
};

}  // namespace

std::string run_graphviz(std::string_view dot, const std::string& format) {
  const MemoryFile input(dot);
  const MemoryFile output;
  const MemoryFile errors;
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, input.get(), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, errors.get(), STDERR_FILENO);
  std::string program = "dot";
  std::string option = "-T" + format;
  const std::array<char*, 3> words{program.data(), option.data(), nullptr};
  pid_t child = 0;
  const int error = ::posix_spawnp(&child, program.c_str(), &actions, nullptr, words.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error == ENOENT) throw Error("Graphviz is not installed: there is no `dot` on PATH (apt-get install graphviz)");
  if (error != 0) throw system_failure("cannot run Graphviz's `dot`", error);

  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  std::string picture = output.read();
  if (status == 0 && !picture.empty()) return picture;
  const std::string said = errors.read();
  throw Error(fmt::format("Graphviz failed: {}",
                          said.empty() ? "it gave no reason" : shortened(printable(first_line(said)), 200)));
}

}  // namespace opscope
