#pragma once

#include <memory>
#include <string>

#include "analysis/compare/comparison.h"

namespace opscope {

// Compares one rank of two runs, of which at least one is a dump or is missing. It reports the first divergence alone,
// and never finds two runs identical.
Comparison compare_dumps(const std::shared_ptr<const Trace>& reference, const std::shared_ptr<const Trace>& candidate,
                         const std::string& name, const CompareOptions& options);

}  // namespace opscope
