// A recording is a folder with one subfolder per process:
//
//   DIR/rank-0/index.ops
//   DIR/rank-0/steps-00000000.ops     from step 0 up to the next file's first step
//   DIR/rank-0/steps-00000417.ops
//   DIR/rank-0/steps-00000417.1.ops   the rest of a step too large for one file, and the steps after it
//   DIR/rank-0.1/...                  a second process with the same rank, such as a restart
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/selection.h"

namespace opscope {

struct ProcessFolder {
  std::uint32_t rank = 0;
  std::uint32_t attempt = 0;
  std::filesystem::path path;

  std::string name() const;  // "rank 0", or "rank 0.1" for a later attempt
};

struct StepFile {
  std::uint64_t first_step = 0;
  std::uint64_t part = 0;  // of that step
  std::filesystem::path path;
};

// By their names alone.
std::optional<ProcessFolder> as_process_folder(const std::filesystem::path& path);
std::optional<StepFile> as_step_file(const std::filesystem::path& path);

// Exists if a child process that is not recorded has trained.
std::filesystem::path unrecorded_training_path(const std::filesystem::path& recording);

std::filesystem::path index_path(const std::filesystem::path& process_folder);
std::filesystem::path launch_path(const std::filesystem::path& process_folder);
std::filesystem::path step_file_path(const std::filesystem::path& process_folder, std::uint64_t first_step,
                                     std::uint64_t part);

// Never reuses a folder, however many processes ask at once.
ProcessFolder create_process_folder(const std::filesystem::path& recording, std::uint32_t rank);

// Gives the folder the first free name of that rank, unless it has an earlier one. Returns its path.
std::filesystem::path move_process_folder(const std::filesystem::path& folder, std::uint32_t rank);

// In order of rank; empty if there is none. Also accepts one process's own folder.
// Passes over a folder that has such a name but only other files, as a program's checkpoints may.
std::vector<ProcessFolder> list_process_folders(const std::filesystem::path& recording);

std::vector<StepFile> list_step_files(const std::filesystem::path& process_folder);

// Those of a process's files that may hold one of the steps.
std::span<const StepFile> files_of_steps(std::span<const StepFile> files, StepRange steps);

// Without those that have been deleted since.
std::uint64_t size_on_disk(std::span<const StepFile> files);

}  // namespace opscope
