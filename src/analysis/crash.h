#pragma once

#include <optional>
#include <string>

#include "analysis/summary.h"

namespace opscope {

struct ProcessVitals;

enum class CrashKind : std::uint8_t { kException, kSignal, kExitStatus, kVanished };

struct Crash {
  CrashKind kind = CrashKind::kException;
  std::string name;         // of the exception or signal, or the status
  std::string explanation;  // what the process did: "raised ValueError: too long"
  OpPlace place;
  bool is_last_op = false;  // the place is only that of the last op before it
  std::uint64_t unix_ns = 0;
};

// Being asked to stop, as by Ctrl-C or SIGTERM, is no crash.
std::optional<CrashKind> crash_kind(const ProcessVitals& process);

std::optional<Crash> find_crash(const Trace& trace, const ProcessVitals& process);

}  // namespace opscope
