#pragma once

#include "trace/folder.h"
#include "trace/run_part.h"

namespace opscope {

// Reads the valid start of every file and puts whatever it had to leave out in Trace::warnings.
// Only the files that hold some of the steps are read, each of them whole.
// Throws Error if the folder cannot be read or its format is newer.
Trace read_trace(const ProcessFolder& folder, ReadScope scope = {});

}  // namespace opscope
