// The page of one run, or of two. docs/report.md describes it.
#pragma once

#include <string>
#include <vector>

#include "report/html/process_view.h"
#include "report/html/verdict_data.h"

namespace opscope::html {

inline constexpr std::size_t kMostProcesses = 16;

// The first process, which the page opens with, has half of the room.
Room room_for(std::size_t index, std::size_t processes);

struct RunHeading {
  std::string run;
  std::string reference;  // empty for one run
  std::string version;    // of opscope
  std::vector<std::string> notes;
};

// Takes one process at a time, so that only one trace need be in memory.
class RunPage {
 public:
  void add(const ProcessView& view, Room room);
  std::string finish(const RunHeading& heading, const std::vector<Judgement>& judgements) const;

 private:
  RecordedLines lines_;
  std::vector<std::string> processes_;  // as JSON
};

}  // namespace opscope::html
