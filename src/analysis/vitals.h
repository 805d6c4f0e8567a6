#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/compare/comparison.h"
#include "trace/folder.h"
#include "trace/vitals_file.h"

namespace opscope {

struct ProcessVitals {
  std::uint32_t rank = 0;
  std::string name;  // "rank 0"
  Vitals vitals;
  std::string damage;  // a warning, if a file that they come from is damaged

  std::string_view value(std::string_view key) const;  // empty if there is none
  std::optional<std::uint64_t> count(std::string_view key) const;
};

// Nothing unless the text is a whole number.
std::optional<std::uint64_t> as_count(std::string_view text);

// With Run.state brought up to date, from the exit file or from whether the process still runs. Throws Error.
ProcessVitals read_process_vitals(const ProcessFolder& folder);

// The same for a trace's process. Empty for a dump, and if they cannot be read, which is then their damage.
ProcessVitals vitals_of(const Trace& trace);

// The versions, settings and environment that differ between two recordings, by the names of their vitals.
// Nothing if either has no vitals, as an imported dump has not, or if they are damaged.
std::vector<Contrast> differing_settings(const Trace& reference, const Trace& candidate);

}  // namespace opscope
