#pragma once

#include <filesystem>
#include <vector>

#include "analysis/vitals.h"

namespace opscope {

// In order of rank, and never empty. The job may still be running. Throws Error.
std::vector<ProcessVitals> recorded_vitals(const std::filesystem::path& recording);

// Tells the recording how this process's child ended, given its status as from waitpid(). Only its parent can know.
void note_child_exit(const std::filesystem::path& recording, int wait_status);

}  // namespace opscope
