// Starting and checking this process's recording. Its other calls are in record/core_table.h.
#pragma once

#include <filesystem>
#include <optional>

#include "analysis/findings/diagnosis.h"
#include "api/record_settings.h"
#include "record/recorder.h"

namespace opscope {

// Loads an adapter's shared library, for good. Throws Error.
const adapter::Framework& load_adapter(const std::filesystem::path& library);

// Records into a new process folder inside the settings' folder, beside any that are there. `stacks` must last for
// good. `default_rank` is for a process that knows no rank by its first op.
void start_recording(const RecordSettings& settings, std::uint32_t default_rank, RecorderOptions options,
                     const adapter::Framework& framework, StackSource& stacks);

// Renames this process's folder if its rank has turned out to be another, or if a better name has come free.
void move_folder_to_rank();

// For a recording that ends with its process. Without a status, that of the process's exit will be noted.
void note_exit(std::optional<int> status);
void take_back_exit();

// For a child process that has no recording of its own.
void note_unrecorded_training(const std::filesystem::path& recording);

// The diagnosis of the latest steps, if something non-finite has appeared since the last call and has done damage.
std::optional<Diagnosis> check_for_damage();

}  // namespace opscope
