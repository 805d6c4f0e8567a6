// Notes which signal or status ended the process. All else in a recording survives a signal unaided.
#pragma once

#include <filesystem>

namespace opscope {

// Takes only the signals that the program leaves to their default action, and then carries that action out.
void note_fatal_signals_in(const std::filesystem::path& process_folder);
void stop_noting_fatal_signals();

// Notes the status with which the process exits, unless that is 0.
void note_failing_exit_in(const std::filesystem::path& process_folder);

}  // namespace opscope
