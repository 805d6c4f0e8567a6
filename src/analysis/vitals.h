#pragma once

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

  std::string_view value(std::string_view key) const;  // empty if there is none
};

// With Run.state brought up to date, from the exit file or from whether the process still runs. Throws Error.
ProcessVitals read_process_vitals(const ProcessFolder& folder);

// The versions, settings and environment that differ between two recordings, by the names of their vitals.
// Nothing if either has no vitals, as an imported dump has not.
std::vector<Contrast> differing_settings(const Trace& reference, const Trace& candidate);

}  // namespace opscope
