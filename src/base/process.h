// Telling, from another process and perhaps much later, whether a process still runs.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace opscope {

std::string host_name();

std::vector<std::string> command_line();  // of this process

// A number from /proc/ID/status, such as "PPid". 0 if the process or thread is gone.
std::int64_t process_status(std::int64_t id, std::string_view field);

// "BOOT/NAMESPACE/TICK": with its id, this names one process for all time. Empty if it is gone.
std::string process_birth(std::int64_t id);

enum class Liveness : std::uint8_t { kRunning, kGone, kOutOfSight };

Liveness process_liveness(std::int64_t id, std::string_view birth);

}  // namespace opscope
