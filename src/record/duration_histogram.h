#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>

namespace opscope {

// Percentiles to within half a percent, in a space that does not grow with the number of durations.
class DurationHistogram {
 public:
  void add(double seconds) {
    ++counts_[static_cast<int>(std::lround(std::log(std::max(seconds, 1e-9)) / kLogOfBucketRatio))];
    ++total_;
    longest_ = std::max(longest_, seconds);
  }

  double longest() const { return longest_; }

  // The shortest duration that at least this fraction of them do not exceed.
  double percentile(double fraction) const {
    std::uint64_t seen = 0;
    for (const auto& [bucket, count] : counts_) {
      seen += count;
      if (static_cast<double>(seen) >= fraction * static_cast<double>(total_)) {
        return std::min(longest_, std::exp(bucket * kLogOfBucketRatio));
      }
    }
    return 0;
  }

 private:
  static constexpr double kLogOfBucketRatio = 0.01;

  std::map<int, std::uint64_t> counts_;
  std::uint64_t total_ = 0;
  double longest_ = 0;
};

}  // namespace opscope
