// One quick pass over a step file. It checks every block and looks at the counts in every digest, and keeps no op.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "trace/folder.h"
#include "trace/stretch.h"
#include "trace/trace.h"

namespace opscope {

// Of each group, as many as the search for a hang looks at.
inline constexpr std::size_t kLatestCollectives = 512;
using LatestCollectives = std::map<TextId, std::deque<LooseRecords::value_type>>;

struct FileSurvey {
  StepFile file;
  std::vector<Stretch> stretches;
  LatestCollectives collectives;
  bool is_sealed = false;
  bool is_damaged = false;
};

// Goes on from the start of the last stretch, since the file may have grown. `scope` has the steps whose ops are
// counted.
void survey_file(FileSurvey& survey, const Trace& index, StepRange scope, std::uint64_t stretch_bytes);

}  // namespace opscope
