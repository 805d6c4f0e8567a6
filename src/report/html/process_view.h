// What the page shows of one process.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/compare/comparison.h"
#include "analysis/graph/graph.h"
#include "analysis/memory/memory_use.h"
#include "analysis/vitals.h"
#include "trace/summary_file.h"

namespace opscope::html {

// One process's share of the page, which has to stay below 10 MB however long the run was.
struct Room {
  std::size_t bytes = 0;
  std::size_t ops = 0;
  std::size_t graph_nodes = 0;
  std::size_t points = 0;  // of one chart
};

// With two runs it is of the candidate.
struct ProcessView {
  std::string name;  // "rank 0"
  std::shared_ptr<const Trace> trace;
  std::uint64_t step = 0;  // of the graph and of the errors
  std::vector<OpId> blamed;

  std::optional<Graph> graph;
  std::string why_no_graph;

  std::vector<StepSummary> steps;
  std::vector<StepSummary> reference_steps;
  RankRows compared;  // no rows for one run, or if the reference has no such process
  MemoryUse memory;
  ProcessVitals vitals;
  ProcessVitals reference_vitals;
  std::vector<std::string> damage;  // warnings about the files of summaries and vitals, which no verdict reads
};

}  // namespace opscope::html
