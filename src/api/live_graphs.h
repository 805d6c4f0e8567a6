// Graphs of what the running recording has just seen.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "analysis/graph/build.h"

namespace opscope {

struct RecorderPosition {
  std::filesystem::path folder;  // empty before the first op
  TracePosition trace;
  std::uint32_t thread = 0;  // the framework's number for the calling thread, once that has run an op
};

// All zero if nothing is being recorded.
RecorderPosition recorder_position();

// Writes the backward graph since `start`, the matching forward graph and the call stacks, and returns what their
// names begin with. Both throw Error, and warn of what the graph lacks.
std::filesystem::path dump_backward(const RecorderPosition& start, const std::optional<SequenceRange>& block,
                                    const std::filesystem::path& folder);
void dump_forward(const RecorderPosition& start, const std::filesystem::path& file);

}  // namespace opscope
