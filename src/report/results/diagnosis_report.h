#pragma once

#include <string>
#include <vector>

#include "analysis/findings/diagnosis.h"
#include "report/findings/wording.h"

namespace opscope {

// One line for the whole answer.
std::string diagnosis_headline(const Diagnosis& diagnosis);

// The story of the root cause, with the other findings and the harmless values in brief.
std::string diagnosis_text(const Diagnosis& diagnosis, Detail detail = Detail::kScreenful);

// A few lines for the end of a run.
std::string verdict_text(const Diagnosis& diagnosis);

// Those that many ranks share are told once.
std::vector<std::string> warning_texts(const Diagnosis& diagnosis);

std::string diagnosis_json(const Diagnosis& diagnosis);

}  // namespace opscope
