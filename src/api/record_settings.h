#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/selection.h"
#include "trace/records.h"
#include "trace/retention.h"

namespace opscope {

// The kept step that a run is to replay.
struct ReplaySettings {
  std::filesystem::path source;  // the watched recording; empty if this is no replay
  BadStep bad;
  std::uint64_t twin = 0;
  std::uint32_t block = 0;    // as in Invocation
  std::uint32_t attempt = 0;  // of the processes that have kept it
};

// What the user asked to have recorded.
struct RecordSettings {
  std::filesystem::path folder;
  Selection selection;
  std::uint64_t every = 1;
  std::uint64_t row_steps = kDefaultRowSteps;
  bool eager = false;  // run compiled code op by op
  bool stop_on_nan = false;
  bool dry_run = false;  // on fake tensors
  bool watch = false;
  std::string invocation;  // under `opscope run --watch`, as Invocation::encode() gives it
  ReplaySettings replay;
  std::uint64_t max_bytes = kDefaultMaxBytes;
  std::vector<std::string> save_tensors;  // OpPatterns
  StepRange save_steps;
  std::string program;  // as `opscope run` was given it, quoted for a shell and without secrets
  std::string launch;   // as Launch::text() gives it
  std::map<std::string, std::string> variables;  // opscope's own, for a launcher that passes on only the settings
};

// Throws Error for a size too small to hold a few steps of any program.
std::uint64_t parse_max_size(std::string_view text);

// Throws Error for a faulty pattern, or for steps without one.
void check_saving(const RecordSettings& settings);

// "steps 3:5; ops mm". Empty if there are none.
std::string describe_filters(const RecordSettings& settings);

// Throws Error if a watched job is also asked for something that needs its ops.
void check_watching(const RecordSettings& settings);

// Throws Error for a faulty pattern or level.
void check_vlog_levels(std::string_view text);

// How `opscope run` hands the settings to the processes below it. No shell changes the text, quoted or not. It
// begins with "dry" for a dry run, and with "replay" for a replay.
std::string to_variable(const RecordSettings& settings);
RecordSettings record_settings_from_variable(std::string_view text);

}  // namespace opscope
