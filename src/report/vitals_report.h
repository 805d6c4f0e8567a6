#pragma once

#include <optional>
#include <span>
#include <string>

#include "analysis/vitals.h"

namespace opscope {

// What follows the process's name: "was ended by SIGTERM after 6 steps."
std::string ending_text(const ProcessEnd& end);

// Likewise: "raised ValueError: too long"
std::string crash_text(CrashCause cause, const ProcessEnd& end);

// The value as people read it. Nothing for a vital that only opscope has a use for.
std::optional<std::string> shown_vital(std::string_view key, std::string_view value);

// How each process ended, then the first one's vitals and those in which the others differ from it.
std::string vitals_text(std::span<const ProcessVitals> processes);
std::string vitals_json(std::span<const ProcessVitals> processes);

}  // namespace opscope
