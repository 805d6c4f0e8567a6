#pragma once

#include <memory>
#include <string>

#include "analysis/compare/comparison.h"

namespace opscope {

// Compares one rank of two runs by the extremes, means and norms of their outputs, which is all that imported dumps
// have. It reports the first divergence alone, and never finds two runs identical.
Comparison compare_statistics(std::shared_ptr<const Trace> reference, std::shared_ptr<const Trace> candidate,
                              const std::string& name, const CompareOptions& options);

}  // namespace opscope
