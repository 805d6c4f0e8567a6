#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/selection.h"
#include "trace/retention.h"

namespace opscope {

// What the user asked to have recorded.
struct RecordSettings {
  std::filesystem::path folder;
  Selection selection;
  std::uint64_t every = 1;
  std::uint64_t row_steps = kDefaultRowSteps;
  bool eager = false;  // run compiled code op by op
  bool stop_on_nan = false;
  bool dry_run = false;  // on fake tensors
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

// Throws Error for a faulty pattern or level.
void check_vlog_levels(std::string_view text);

// How `opscope run` hands the settings to the processes below it. No shell changes the text, quoted or not. It
// begins with "dry" for a dry run.
std::string to_variable(const RecordSettings& settings);
RecordSettings record_settings_from_variable(std::string_view text);

}  // namespace opscope
