// Processes that crash, and ranks that keep the others waiting. docs/ranks.md gives the rules for those.
#pragma once

#include <string>
#include <vector>

#include "analysis/findings/kind.h"
#include "analysis/process_end.h"
#include "analysis/summary.h"

namespace opscope {

// The finding's op has the exception's stack and no id, or else is the last before the end.
struct Crash {
  static constexpr auto kKind = FindingKind::kCrash;
  CrashCause cause = CrashCause::kException;
  ProcessEnd end;
  std::uint64_t unix_ns = 0;

  // Of the exception or signal, or the status.
  std::string name() const {
    switch (cause) {
      case CrashCause::kException: return end.error.substr(0, end.error.find_first_of(":\n"));
      case CrashCause::kSignal: return end.signal;
      case CrashCause::kExitStatus: return std::to_string(end.exit_status);
      default: return "";
    }
  }
};

enum class HangCause : std::uint8_t {
  kNotReached,
  kOtherCall,  // the rank made another call in its place
  kDeadlock,
  kQueued,      // the rank has made the call, and its device has not come to it
  kIncomplete,  // no rank is late
};

// The finding's op is where the late rank was last seen, or its other call.
struct MissedCollective {
  static constexpr auto kKind = FindingKind::kMissedCollective;
  HangCause cause = HangCause::kNotReached;
  OpPlace collective;  // as one of the waiting ranks called it
  CollectiveKey key;
  std::vector<std::uint64_t> late_ranks;
  std::vector<std::uint64_t> waiting_ranks;
  ProcessEnd late_end;
  std::uint64_t late_elements = 0;  // these two are of the calls that do not match
  std::uint64_t waiting_elements = 0;
};

}  // namespace opscope
