// The page of one run, or of two. docs/report.md describes it.
#pragma once

#include <string>
#include <vector>

#include "analysis/process_view/process_view.h"
#include "report/html/verdict_data.h"

namespace opscope::html {

// One process's share of the page, which has to stay below 10 MB however long the run was.
struct SizeBudget {
  std::size_t bytes = 0;
  std::size_t ops = 0;
  std::size_t graph_nodes = 0;
  std::size_t points = 0;  // of one chart
};

inline constexpr std::size_t kMostProcesses = 16;

// The first process, which the page opens with, has half of the room.
SizeBudget budget_for(std::size_t index, std::size_t processes);

struct RunHeading {
  std::string run;
  std::string reference;  // empty for one run
  std::string version;    // of opscope
  std::vector<std::string> notes;
};

// Takes one process at a time, so that only one trace need be in memory.
class RunPage {
 public:
  void add(const ProcessView& view, SizeBudget budget);
  std::string finish(const RunHeading& heading, const std::vector<CommandResult>& results,
                     const Comparison* comparison) const;

 private:
  RecordedLines lines_;
  std::vector<std::string> processes_;  // as JSON
};

}  // namespace opscope::html
