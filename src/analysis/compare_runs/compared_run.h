#pragma once

#include <filesystem>
#include <vector>

#include "analysis/compare/comparison.h"
#include "analysis/findings/diagnosis.h"
#include "trace/folder.h"
#include "trace/run_part.h"
#include "trace/summary_file.h"

namespace opscope {

// One side of a comparison. Whichever way its parts are compared, it notes how each has ended as it is read.
class ComparedRun {
 public:
  // A run without parts stands for none.
  ComparedRun(std::filesystem::path path, std::vector<RunPart> parts);
  ComparedRun(const ComparedRun&) = delete;
  ComparedRun& operator=(const ComparedRun&) = delete;

  const std::filesystem::path& path() const { return path_; }
  const std::vector<RunPart>& parts() const { return parts_; }
  bool is_recording() const { return !folders_.empty(); }

  // Of each rank's first process that has any.
  std::vector<std::vector<StepSummary>> summaries() const;

  void add_limits_to(Comparison& comparison) const;

  // Empty unless there is a sign of a NaN or a crash, which spares healthy runs a second reading.
  Diagnosis diagnosis_if_troubled() const;

 private:
  void survey(const Trace& trace);

  std::filesystem::path path_;
  std::vector<ProcessFolder> folders_;
  std::vector<RunPart> plain_parts_;
  std::vector<RunPart> parts_;  // the same, which survey what they read
  Warnings warnings_;
  bool has_nonfinite_ = false;
  bool is_unfinished_ = false;
  bool skips_tensors_ = false;
  bool is_blind_ = false;
};

}  // namespace opscope
