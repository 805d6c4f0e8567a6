#pragma once

#include <filesystem>
#include <optional>

#include "analysis/compare/comparison.h"

namespace opscope {

struct CompareRequest {
  std::filesystem::path reference;
  std::optional<std::filesystem::path> candidate;  // without it, the table lists the reference alone
  CompareOptions options;
  std::optional<std::filesystem::path> table;  // an .xlsx or .csv file to write, with a row for each tensor
  bool needs_saved_tensors = false;
};

// Compares two recordings or dumps rank by rank. Throws Error if one cannot be read, or the table written.
Comparison compare(const CompareRequest& request);

}  // namespace opscope
