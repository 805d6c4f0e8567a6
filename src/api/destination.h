// Where a new recording goes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

namespace opscope {

// As torchrun, Slurm or MPI has set it in the environment.
std::optional<std::uint32_t> rank_from_environment();

// Creates the folder and returns its absolute path. An earlier recording there is deleted if `overwrite` is set, and
// otherwise refused with an Error that names `overwrite_option`. A process that has a rank minds only that rank's.
std::filesystem::path prepare_destination(const std::filesystem::path& recording, bool overwrite,
                                          std::string_view overwrite_option);

}  // namespace opscope
