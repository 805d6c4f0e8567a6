// Fewer points for a chart, without losing its peaks.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

namespace opscope {

// At most `most` indices below `count`: from each of equal stretches, that of the highest score. NaN is highest.
std::vector<std::size_t> highest_of_stretches(std::size_t count, std::size_t most,
                                              const std::function<double(std::size_t)>& score);

}  // namespace opscope
