// A line on the terminal that says what a long command is doing.
#pragma once

#include <string>

namespace opscope {

// From a second after this call, the line is shown on stderr until it is stopped.
void start_progress(std::string activity);

// These do nothing unless it has been started, and may be called from any thread.
void note_progress(std::string activity);
void erase_progress() noexcept;  // it comes back a moment later
void stop_progress() noexcept;

}  // namespace opscope
