// A simulated step, drawn.
#pragma once

#include <string>
#include <vector>

#include "plan/balance/problem.h"
#include "plan/cost/cost_model.h"

namespace opscope::plan {

inline constexpr std::array<std::string_view, kPasses> kPassNames = {"forward", "backward", "input gradient",
                                                                     "weight gradient"};

// In milliseconds and MB.
struct Scene {
  std::string title;
  Pipeline pipeline;
  std::vector<CellCost> cells;
  double send = 0;
  std::vector<double> peaks;  // by stage
  double budget = 0;
};

Scene scene_of(std::string title, const Problem& problem, const Replay& plan);
Scene scene_of(std::string title, const Estimate& estimate);

struct Timeline {
  double end = 0;
  std::vector<TimedTask> tasks;
  std::vector<std::vector<std::pair<double, double>>> memory;  // by stage: from which time, and how much
};

Timeline play(const Scene& scene);

std::string timeline_svg(const Scene& scene);
std::string perfetto_trace(const Scene& scene);

}  // namespace opscope::plan
