// How a process ended, or that it has not.
#pragma once

#include <cstdint>
#include <string>

namespace opscope {

enum class RunState : std::uint8_t {
  kNotStated,  // it has no vitals
  kUnknown,    // it may still run on another machine, or its ending is lost
  kRunning,
  kFinished,
  kException,
  kSignal,
  kExited,  // by itself, without finishing
  kKilled,
  kStoppedOnNan,
  kRecorderFailed,
};

enum class CrashCause : std::uint8_t { kException, kSignal, kExitStatus, kVanished };

struct ProcessEnd {
  RunState state = RunState::kNotStated;
  std::uint64_t steps = 0;
  std::string error;   // "ValueError: too long"; a job may hang after that, until a signal ends it
  std::string signal;  // "SIGTERM"
  std::uint64_t exit_status = 0;
  std::string host;
  bool is_damaged = false;  // its record breaks off

  bool was_interrupted_by_keyboard() const { return error.starts_with("KeyboardInterrupt"); }

  bool operator==(const ProcessEnd&) const = default;
};

}  // namespace opscope
