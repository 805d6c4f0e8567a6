// Which rank kept the others waiting in a collective. docs/ranks.md gives the rules.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/findings/finding.h"
#include "analysis/warning.h"

namespace opscope {

// What is left of one rank's trace for this purpose.
struct RankTail {
  struct Call {
    std::uint64_t sequence = 0;
    std::uint64_t step = 0;
    std::uint64_t time_ns = 0;
    std::uint64_t elements = 0;
    std::shared_ptr<const OpPlace> place;
  };
  struct Group {
    std::uint32_t size = 0;
    std::deque<Call> calls;  // the latest
  };
  // Its device has stood still since then. The calls that it has not begun are not among those of the groups.
  struct Stall {
    std::uint64_t time_ns = 0;
    std::string group;                   // of the last call that it has begun
    std::map<std::string, Call> queued;  // the next of each group
  };

  std::uint32_t rank = 0;
  ProcessEnd end;
  bool has_dropped_steps = false;
  std::optional<std::uint64_t> end_ns;  // when it ended, or now if it still runs
  OpPlace last_op;
  std::optional<Stall> stall;
  std::map<std::string, Group> groups;
};

// Nothing if steps were left out, since the collectives are then not all counted.
std::optional<RankTail> tail_of(const Trace& trace, const ProcessEnd& end);

// Why a hang of this process could go unseen. Nothing if it would not, or if the process has run to its end.
std::optional<WarningKind> hang_blind_spot(const Trace& trace, RunState state);

// One tail for each rank, in order.
std::optional<Finding> find_missed_collective(std::span<const RankTail> tails);

}  // namespace opscope
