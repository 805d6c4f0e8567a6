#include "report/thinning.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace opscope {

std::vector<std::size_t> highest_of_stretches(std::size_t count, std::size_t most,
                                              const std::function<double(std::size_t)>& score) {
  const std::size_t stretches = std::min(count, most);
  std::vector<std::size_t> chosen(stretches);
  for (std::size_t stretch = 0; stretch < stretches; ++stretch) {
    double best = -HUGE_VAL;
    chosen[stretch] = stretch * count / stretches;
    for (std::size_t i = chosen[stretch]; i < (stretch + 1) * count / stretches && !std::isnan(best); ++i) {
      const double own = score(i);
      if (std::isnan(own) || own > best) std::tie(best, chosen[stretch]) = std::pair(own, i);
    }
  }
  return chosen;
}

}  // namespace opscope
