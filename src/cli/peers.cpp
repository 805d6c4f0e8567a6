#include "cli/peers.h"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "base/error.h"
#include "base/files.h"
#include "base/rank.h"
#include "cli/python.h"

namespace opscope::cli {
namespace {

// Whether it is the parent that has set this variable. Slurm's daemon belongs to root, and hides its environment.
bool parent_has_set(const char* name) {
  const std::filesystem::path parent = fmt::format("/proc/{}", ::getppid());
  const auto environment = try_read_file(parent / "environ");
  if (!environment) return first_line_of(parent / "comm") == "slurmstepd";
  const char* const own = std::getenv(name);
  return ('\0' + *environment).find(fmt::format("{0}{1}={2}{0}", '\0', name, own == nullptr ? "" : own)) ==
         std::string::npos;
}

std::array<int, 2> socket_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw system_failure("cannot make a socket", errno);
  return ends;
}

Error lost_peers() {
  return Error("cannot share the diagnosis with the other processes; with --alone, each reads the ranks that it has");
}

}  // namespace

std::optional<LaunchedTask> launched_task() {
  const auto rank = number_from_environment("RANK");
  const auto world_size = number_from_environment("WORLD_SIZE");
  if (std::getenv("TORCHELASTIC_RUN_ID") != nullptr && rank && world_size && *rank < *world_size)
    return LaunchedTask{"torchrun", *rank, *world_size, parent_has_set("TORCHELASTIC_RUN_ID")};
  // A batch script has no step, and the shell of salloc has one with a reserved number.
  constexpr std::uint32_t kFirstReservedStep = 0xFFFFFFF0;
  const auto task = number_from_environment("SLURM_PROCID");
  const auto tasks =
      number_from_environment("SLURM_STEP_NUM_TASKS").value_or(number_from_environment("SLURM_NTASKS").value_or(0));
  if (number_from_environment("SLURM_STEP_ID").value_or(kFirstReservedStep) < kFirstReservedStep && task &&
      *task < tasks)
    return LaunchedTask{"srun", *task, tasks, parent_has_set("SLURM_STEP_ID")};
  return std::nullopt;
}

RelayedPeers::RelayedPeers(const LaunchedTask& task, double patience_seconds)
    : RelayedPeers(task, patience_seconds, socket_pair()) {}

RelayedPeers::RelayedPeers(const LaunchedTask& task, double patience_seconds, std::array<int, 2> ends)
    : others_(task.count - 1), socket_(ends[0]) {
  const FileDescriptor theirs(ends[1]);
  std::array<std::string, 7> words{python_executable(),
                                   "-m",
                                   "opscope._relay",
                                   task.launcher,
                                   std::to_string(task.index),
                                   std::to_string(task.count),
                                   std::to_string(patience_seconds)};
  std::array<char*, words.size() + 1> pointers{};
  for (std::size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  const int error = ::posix_spawnp(&relay_, pointers.front(), &actions, nullptr, pointers.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw system_failure("cannot start " + words.front(), error);
}

// All has been said by now, and Python takes long to unload torch.
RelayedPeers::~RelayedPeers() {
  ::kill(relay_, SIGKILL);
  while (::waitpid(relay_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

std::vector<std::string> RelayedPeers::collect() {
  std::vector<std::string> messages(others_);
  for (std::string& message : messages) message = receive();
  return messages;
}

void RelayedPeers::reply(std::span<const std::string> messages) {
  for (const std::string& message : messages) send(message);
}

std::string RelayedPeers::ask(const std::string& message) {
  send(message);
  return receive();
}

// Its length comes first, as eight bytes.
void RelayedPeers::send(const std::string& message) {
  const std::uint64_t size = message.size();
  const std::string frame = std::string(reinterpret_cast<const char*>(&size), sizeof size) + message;
  for (std::string_view rest = frame; !rest.empty();) {
    const ssize_t sent = ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) throw lost_peers();
    if (sent > 0) rest.remove_prefix(static_cast<std::size_t>(sent));
  }
}

std::string RelayedPeers::receive() {
  std::uint64_t size = 0;
  receive_bytes(&size, sizeof size);
  std::string message(size, '\0');
  receive_bytes(message.data(), size);
  return message;
}

void RelayedPeers::receive_bytes(void* bytes, std::size_t size) {
  for (std::size_t have = 0; have < size;) {
    const ssize_t got = ::read(socket_.get(), static_cast<char*>(bytes) + have, size - have);
    if (got == 0 || (got < 0 && errno != EINTR)) throw lost_peers();
    if (got > 0) have += static_cast<std::size_t>(got);
  }
}

}  // namespace opscope::cli
