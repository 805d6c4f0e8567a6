// Walks back from a value that has leapt, to the first that lies far outside its own line's history.
#pragma once

#include <unordered_map>
#include <vector>

#include "analysis/laws/training.h"

namespace opscope::laws {

struct Outlier {
  const Value* value = nullptr;
  const Op* op = nullptr;  // that made it; null if none was recorded
  double usual = 0;        // its largest magnitude in the steps before
  double seen = 0;
  bool is_data = false;  // it was fetched, drawn or cut out of older data, and computed from nothing
};

class LineHistory {
 public:
  // Of the few recorded steps before this one.
  LineHistory(const Training& training, std::uint64_t step);

  bool is_empty() const { return earlier_.empty(); }
  bool has_run_before(const Op& op) const { return earlier_.contains(line_key(op)); }

  // How many times as many elements the op read as it ever did in those steps.
  double growth_of(const Op& op) const;

  // `usual` is the magnitude that `start` had in earlier steps.
  Outlier first_outlier(const Value& start, double usual) const;

 private:
  struct Excess {
    double factor = 0;
    double usual = 0;
  };

  static std::uint64_t line_key(const Op& op);
  Excess excess_of(const Op& op, std::size_t port, const Value& input) const;
  bool step_back(Outlier& outlier, double& factor) const;
  bool only_moves_data(const Op& op) const;

  const Training& training_;
  const Trace& trace_;
  std::uint64_t step_;
  std::unordered_map<std::uint64_t, std::vector<const Op*>> earlier_;
};

// The largest magnitude of its finite elements; 0 without a digest.
double peak_of(const Trace& trace, const Value* value);

}  // namespace opscope::laws
