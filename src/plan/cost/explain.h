#pragma once

#include <string>
#include <vector>

#include "plan/cost/cost_model.h"

namespace opscope::plan {

struct TermValue {
  std::string name;  // with its parameters, if it is a function
  std::string unit;
  std::string meaning;
  std::string formula;  // empty for a value that is given
  std::string origin;   // of a constant or an override, or who gives the value
  double value = 0;
  bool is_function = false;
};

struct Explanation {
  TermValue term;
  int stage = -1;  // if the term differs between stages
  std::string with_values;
  std::vector<TermValue> uses;
};

// `name` is a term's, or a part's of the reports. A stage below 0 means the fullest for memory, else the busiest.
Explanation explain(CostModel& costs, const Estimate& estimate, std::string_view name, int stage);

std::vector<TermValue> all_terms(CostModel& costs, const Estimate& estimate, int stage);

}  // namespace opscope::plan
