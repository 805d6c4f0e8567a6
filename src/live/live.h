// What watches ops while they are recorded: the verbose log, the checker, and the like. docs/live.md describes them.
// The settings are the process's and outlast any one recording. None of this starts a recording.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "analysis/graph/build.h"
#include "analysis/operator_stats.h"
#include "base/selection.h"
#include "opscope/adapter.h"

namespace opscope::live {

// Patterns and their levels. The last that fits counts, and "*" counts only if no other does.
using VlogLevels = std::vector<std::pair<std::string, int>>;

// "3", or "layers.3.*=3,softmax=5". Throws Error.
VlogLevels parse_vlog_levels(std::string_view text);

// Replaces them all. Throws Error for a faulty pattern or level, and then changes nothing.
void set_vlog_levels(const VlogLevels& levels);

// Writes a line if the level of opscope's component of this name is at least `level`.
void log(std::string_view component, int level, std::string_view text);

enum class DebugMode : std::uint8_t { kAbort, kNonFinite, kOverflow, kAll };

struct CheckerConfig {
  DebugMode mode = DebugMode::kAbort;
  std::optional<std::filesystem::path> output_dir;
  NameFilter ops;
  StepRange steps;
  std::uint64_t first_step = 0;  // the number of the step that is running or comes next
  std::size_t stack_height = 1;
};

// Throws Error if the log cannot be opened.
void enable_checker(const CheckerConfig& config);

// Returns the number of the next step.
std::uint64_t disable_checker();

// The calling thread's ops are checked in this mode, unless it is absent. Returns the mode that it replaces.
std::optional<DebugMode> check_thread(std::optional<DebugMode> mode);

// An op's callback cannot raise. It keeps the error for take_error(), and calls this until that has been done.
void on_error(std::function<void()> notify);
std::optional<std::string> take_error();

struct Numerics {
  std::array<std::uint64_t, 3> counts;  // NaN, Inf, zero
  std::array<double, 3> values;         // max, min, mean
  std::optional<std::string> error;
};

// Checks and logs one tensor, which needs no recording. Throws Error if its values cannot be read.
Numerics check_numerics(const adapter::Framework& framework, void* handle, std::string_view op, std::string_view name,
                        DebugMode mode);

// What is done for a block's autograd nodes when backward runs them.
struct BlockRule {
  SequenceRange nodes;
  std::optional<int> vlog_level;
  std::optional<DebugMode> check;
};

std::uint64_t add_block_rule(const BlockRule& rule);
void remove_block_rule(std::uint64_t id);

std::uint64_t start_counting();
OperatorStats stop_counting(std::uint64_t id);

// Writes each distinct autograd node and its forward stack, just before it first runs. Throws Error.
void write_node_stacks_to(const std::filesystem::path& file);

}  // namespace opscope::live
