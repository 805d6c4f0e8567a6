// The planner's jobs, each put together once for the command line and for Python. All throw Error for bad input.
#pragma once

#include <string>
#include <vector>

#include "api/plan/answer.h"
#include "plan/cost/calibrate.h"
#include "plan/search/search.h"

namespace opscope::plan {

// The files that it may read.
std::vector<std::string> inputs_of(const Request& request);

Answer estimate_job(const Request& request);

Answer search_job(const Request& request, const SearchOptions& options);

// `inputs` are the files that the runs came from.
Answer calibrate_job(const std::vector<MeasuredRun>& runs, std::vector<std::string> inputs);

struct BalanceOptions {
  std::string plan;  // a file with a plan to score instead
  double send_time = 0;
  std::string constant_memory;
};

// The request's model may also be a layer description or a recording, which take only the pipeline's settings and
// `memory`.
Answer balance_job(const Request& request, const BalanceOptions& options);

Answer fit_memory_job(const std::vector<std::string>& dry_runs);

}  // namespace opscope::plan
