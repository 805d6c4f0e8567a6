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
  bool with_ops = true;     // and all else in the steps but memory
  bool is_window = false;   // of a reading of all steps, so a gap in its ops is warned of
  OpId last_op_before = 0;  // in the window before, if that was read
};

// One process of a recording or a dump, not yet read.
struct RunPart {
  std::uint32_t rank = 0;
  std::string name;                      // "rank 0"
  std::function<Trace(ReadScope)> read;  // throws Error
  std::filesystem::path folder;          // of a recording
};

}  // namespace opscope
