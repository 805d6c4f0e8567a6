// The other processes that torchrun or srun has started with this same command.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "api/shared_diagnose.h"
#include "base/file_descriptor.h"

namespace opscope::cli {

struct LaunchedTask {
  std::string launcher;  // "torchrun" or "srun"
  std::uint32_t index = 0;
  std::uint32_t count = 0;

  // False if it has only inherited the variables, from a script or a program that the launcher has started.
  bool is_direct = false;
};

std::optional<LaunchedTask> launched_task();

// Talks through a child process, python/opscope/_relay.py, since torchrun's store has its client in torch.
class RelayedPeers final : public Peers {
 public:
  RelayedPeers(const LaunchedTask& task, double patience_seconds);
  ~RelayedPeers() override;

  std::vector<std::string> collect() override;
  void reply(std::span<const std::string> messages) override;
  std::string ask(const std::string& message) override;

 private:
  RelayedPeers(const LaunchedTask& task, double patience_seconds, std::array<int, 2> ends);

  void send(const std::string& message);
  std::string receive();
  void receive_bytes(void* bytes, std::size_t size);

  std::uint32_t others_;
  FileDescriptor socket_;
  pid_t relay_ = 0;
};

}  // namespace opscope::cli
