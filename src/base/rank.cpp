#include "base/rank.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "base/numbers.h"

namespace opscope {
namespace {

std::atomic<std::uint32_t> distributed_rank = 0;
std::atomic<pid_t> ranked_process = 0;  // a forked child is another rank, or none

}  // namespace

std::optional<std::uint32_t> number_from_environment(const char* name) {
  const char* const text = std::getenv(name);
  return parse_number<std::uint32_t>(text == nullptr ? "" : text);
}

std::optional<std::uint32_t> rank_from_environment() {
  for (const char* name : {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK"}) {
    if (const auto rank = number_from_environment(name)) return rank;
  }
  // A batch script has a SLURM_PROCID too, but no step.
  return number_from_environment(number_from_environment("SLURM_STEP_ID") ? "SLURM_PROCID" : "LOCAL_RANK");
}

std::optional<std::uint32_t> known_rank() {
  return ranked_process == ::getpid() ? distributed_rank.load() : rank_from_environment();
}

bool note_distributed_rank(std::uint32_t rank, std::uint32_t world_size) {
  // The launcher's processes may form several worlds, or each one of its own.
  if (world_size <= 1 || world_size < number_from_environment("WORLD_SIZE").value_or(0)) return false;
  distributed_rank = rank;
  ranked_process = ::getpid();
  return true;
}

}  // namespace opscope
