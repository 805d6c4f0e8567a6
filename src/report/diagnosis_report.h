#pragma once

#include <string>

#include "analysis/nonfinite/diagnosis.h"

namespace opscope {

enum class Detail : std::uint8_t { kScreenful, kEverything };

// The story of the root cause, with the other findings and the harmless values in brief.
std::string diagnosis_text(const Diagnosis& diagnosis, Detail detail = Detail::kScreenful);

// A few lines for the end of a run.
std::string verdict_text(const Diagnosis& diagnosis);

std::string diagnosis_json(const Diagnosis& diagnosis);

}  // namespace opscope
