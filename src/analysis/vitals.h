#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/process_end.h"
#include "trace/folder.h"
#include "trace/vitals_file.h"

namespace opscope {

struct Trace;

struct ProcessVitals {
  std::uint32_t rank = 0;
  std::string name;  // "rank 0"
  Vitals vitals;
  std::string damage;  // a warning, if a file that they come from is damaged

  std::string_view value(std::string_view key) const;  // empty if there is none
  std::optional<std::uint64_t> count(std::string_view key) const;
  RunState state() const;
  ProcessEnd end() const;
};

// With Run.state brought up to date, from the exit file or from whether the process still runs. Throws Error.
ProcessVitals read_process_vitals(const ProcessFolder& folder);

// The same for a trace's process. Empty for a dump, and if they cannot be read, which is then their damage.
ProcessVitals vitals_of(const Trace& trace);

// How many ranks the job had, by torch.distributed or else its launcher. Nothing for a dump, or for the folder of one
// process.
std::optional<std::uint64_t> stated_world_size(const std::filesystem::path& recording);

}  // namespace opscope
