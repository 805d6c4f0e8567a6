// A layer's memory figures, from the peaks of dry runs under 1F1B. Stage i of p gives one equation:
//
//   peak = layers * parameters + (p - i) * sum of (layers of a type * its activations) + head or tail + constant
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plan/balance/problem.h"

namespace opscope::plan {

struct MemoryFit {
  struct Figure {
    std::string_view name;  // its key in a layer description, or head, tail or constant
    double value = 0;
    bool is_determined = true;
  };
  struct Residual {
    std::string file;
    int stage = 0;
    double measured = 0;
    double fitted = 0;
  };
  struct Times {
    double head = 0;
    double body = 0;
    double tail = 0;
  };

  int layers = 0;
  std::vector<Figure> figures;
  std::vector<Residual> residuals;
  int spare_equations = 0;  // with none, the residuals cannot show a mistake
  std::optional<Times> times;
  std::vector<Placement> further_runs;  // which would determine the rest

  bool is_determined() const;
};

// From SAPP-PPB's init YAML, a file for each dry run.
MemoryFit fit_memory(std::span<const std::string> files);

}  // namespace opscope::plan
