#pragma once

#include <functional>
#include <string>

#include "base/selection.h"
#include "trace/trace.h"

namespace opscope {

// What a job needs of a trace. It may be given more steps than it asks for.
struct ReadScope {
  StepRange steps;
  bool with_memory = false;  // allocations and releases, which are many
  bool with_edges = true;    // of autograd nodes
  bool with_rows = false;
};

// One process of a recording or a dump, not yet read.
struct RunPart {
  std::uint32_t rank = 0;
  std::string name;                      // "rank 0"
  std::function<Trace(ReadScope)> read;  // throws Error
};

}  // namespace opscope
