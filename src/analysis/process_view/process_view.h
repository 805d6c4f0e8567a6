// What all analyses say of one process, as the HTML report shows it.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/compare/comparison.h"
#include "analysis/graph/graph.h"
#include "analysis/memory/memory_use.h"
#include "analysis/vitals.h"
#include "trace/run_part.h"
#include "trace/summary_file.h"

namespace opscope {

// With two runs it is of the candidate.
struct ProcessView {
  std::string name;                    // "rank 0"
  std::shared_ptr<const Trace> trace;  // an excerpt if the recording is large
  std::uint64_t recorded_ops = 0;
  std::uint64_t step = 0;  // of the graph and of the errors
  std::vector<OpId> blamed;

  std::optional<Graph> graph;
  std::string why_no_graph;

  std::vector<StepSummary> steps;
  std::vector<StepSummary> reference_steps;
  std::shared_ptr<const Trace> reference;  // for its source lines; null if there is no such process
  std::span<const TensorError> errors;
  MemoryUse memory;
  ProcessVitals vitals;
  ProcessVitals reference_vitals;
  std::vector<std::string> damage;  // warnings about the files of summaries and vitals, which no verdict reads
};

struct ViewRequest {
  const RunPart* part = nullptr;
  const RunPart* counterpart = nullptr;  // in the reference
  std::span<const Finding> findings;     // of the whole run, root cause first
  std::span<const TensorError> errors;
  std::optional<std::uint64_t> step;  // by default that of the first finding
  std::size_t most_nodes = 0;         // of the graph, where folding can achieve that
  std::uint64_t read_limit = 0;
};

// Throws Error if the process cannot be read.
ProcessView view_process(const ViewRequest& request);

}  // namespace opscope
