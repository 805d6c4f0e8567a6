// Without edges, blame goes by order: it falls on the first output whose error has no excuse.
#pragma once

#include <optional>
#include <vector>

#include "analysis/compare/blame/dump_errors.h"

namespace opscope {

// These count among the candidate's outputs.
struct DumpSuspect {
  std::size_t output = 0;
  std::size_t measured_at = 0;  // a later one, if this has no partner
  DivergenceExcuse excuse = DivergenceExcuse::kNone;
};

struct DumpBlame {
  std::optional<DumpSuspect> culprit;
  std::vector<std::size_t> consequences;
  std::vector<DumpSuspect> excused;
  std::optional<Warning> cut_short;  // why the search ended early, without a culprit
};

DumpBlame blame_dump(const DumpPairs& pairs, const DumpErrors& errors, const CompareOptions& options);

}  // namespace opscope
