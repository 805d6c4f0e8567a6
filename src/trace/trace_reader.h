#pragma once

#include <functional>
#include <span>

#include "trace/folder.h"
#include "trace/run_part.h"
#include "trace/stretch.h"

namespace opscope {

// Reads the valid start of every file and puts whatever it had to leave out in Trace::warnings.
// Only the files that hold some of the steps are read, each of them whole.
// Throws Error if the folder cannot be read or its format is newer.
Trace read_trace(const ProcessFolder& folder, ReadScope scope = {});

// Parts of the step files, which a survey has found sound.
struct SpanChoice {
  std::span<const FileSpan> spans;
  std::span<const StepRange> steps;
  bool had_ending = false;                               // when the survey began
  std::function<LooseRecords(const Trace&)> fetch_more;  // is given what the spans hold
};

Trace read_spans(const ProcessFolder& folder, ReadScope scope, const SpanChoice& choice);

}  // namespace opscope
