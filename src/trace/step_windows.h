// Reads one process's trace a few steps at a time, so that memory does not grow with its length.
#pragma once

#include <memory>

#include "trace/folder.h"
#include "trace/run_part.h"
#include "trace/summary_file.h"

namespace opscope {

class StepWindows {
 public:
  // A dump, or a recording of at most `window_bytes`, is read once and whole.
  StepWindows(const RunPart& part, ReadScope scope, std::uint64_t window_bytes);

  // For a trace that is in memory already.
  StepWindows(std::shared_ptr<const Trace> whole, StoredSummaries summaries);

  const StoredSummaries& summaries() const { return summaries_; }  // of all steps
  bool is_one_window() const { return is_one_window_; }

  // The end of a window that begins with this step; open if the rest fits.
  std::uint64_t end_of_window(std::uint64_t first) const;

  // It may hold more steps than these, and has the values that they take over from the window before.
  std::shared_ptr<const Trace> read(StepRange steps);

 private:
  std::function<Trace(ReadScope)> read_;
  StoredSummaries summaries_;
  ReadScope scope_;
  std::uint64_t window_bytes_ = 0;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> files_;  // the first step of each, and its size
  bool is_one_window_ = true;
  StepRange steps_;
  std::shared_ptr<const Trace> window_;
};

}  // namespace opscope
