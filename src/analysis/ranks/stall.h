// Which rank kept the others waiting in a collective. docs/ranks.md gives the rules.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/flow/gradient_flow.h"
#include "analysis/summary.h"

namespace opscope {

struct ProcessVitals;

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

  std::uint32_t rank = 0;
  std::string state;  // as the vital Run.state
  std::string error;
  bool was_interrupted = false;  // by a signal or Ctrl-C
  bool has_dropped_steps = false;
  std::optional<std::uint64_t> end_ns;  // when it ended, or now if it still runs
  OpPlace last_op;
  std::map<std::string, Group> groups;
};

struct Stall {
  bool is_mismatch = false;  // the rank made another call in its place
  OpPlace place;             // where that rank was last seen, or its other call
  OpPlace collective;        // as one of the waiting ranks called it
  CollectiveKey key;
  std::vector<std::uint64_t> late_ranks;
  std::vector<std::uint64_t> waiting_ranks;
  Cause cause;
};

// Nothing if steps were left out, since the collectives are then not all counted.
std::optional<RankTail> tail_of(const Trace& trace, const ProcessVitals& process);

// Why a hang of this process could go unseen. Empty if it would not, or if the process has run to its end.
std::string hang_blind_spot(const Trace& trace, const ProcessVitals& process);

// One tail for each rank, in order.
std::optional<Stall> find_stall(std::span<const RankTail> tails);

}  // namespace opscope
