// Summaries and diagnoses under the tags by which TensorBoard shows them.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "analysis/findings/diagnosis.h"
#include "trace/summary_file.h"

namespace opscope {

struct StepScalars {
  std::uint64_t step = 0;
  double unix_seconds = 0;
  std::vector<std::pair<std::string, double>> by_tag;
};

// Of `most_with_layers` equal stretches of the steps, the one with the highest gradient gets its layers' curves too.
std::vector<StepScalars> step_scalars(std::span<const StepSummary> steps, std::uint64_t started_unix_ns,
                                      std::size_t most_with_layers);

// As Markdown in which nothing is markup.
std::string diagnosis_markdown(const Diagnosis& diagnosis);

}  // namespace opscope
