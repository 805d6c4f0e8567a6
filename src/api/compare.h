#pragma once

#include <filesystem>

#include "analysis/compare/comparison.h"

namespace opscope {

// Pairs rank with rank. Throws Error if either run cannot be read.
Comparison compare(const std::filesystem::path& reference, const std::filesystem::path& candidate,
                   const CompareOptions& options);

}  // namespace opscope
