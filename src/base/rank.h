// Which rank of its job this process is.
#pragma once

#include <cstdint>
#include <optional>

namespace opscope {

// Nothing unless the variable holds a whole number.
std::optional<std::uint32_t> number_from_environment(const char* name);

// As torchrun, MPI, Slurm or Lightning has set it.
std::optional<std::uint32_t> rank_from_environment();

// What torch.distributed has said, and until then the environment.
std::optional<std::uint32_t> known_rank();

// Returns whether the group is the whole job, and so gives the process its rank.
bool note_distributed_rank(std::uint32_t rank, std::uint32_t world_size);

}  // namespace opscope
