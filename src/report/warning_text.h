#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analysis/warning.h"

namespace opscope {

inline constexpr std::string_view kResumedReplayHint =
    "If it resumes from its latest checkpoint, it may have had nothing left to do; give a command that starts "
    "earlier after --";

// In lower case and without a full stop. Not yet printable.
std::string warning_text(const Warning& warning);
std::vector<std::string> warning_texts(const Warnings& warnings);

// Warnings that differ only in their numbers are one warning about many ranks.
std::vector<std::string> fold_alike(const std::vector<std::string>& texts);

// To end an error's message with: a colon and the first warning, or nothing.
std::string first_reason(const Warnings& warnings);

}  // namespace opscope
