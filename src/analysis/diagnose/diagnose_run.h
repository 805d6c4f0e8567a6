#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "analysis/diagnose/diagnose_process.h"

namespace opscope {

// Joins the diagnoses of a run's processes, wherever they were made.
class RunDiagnosis {
 public:
  // In order of rank, and within a rank of their start.
  void add(ProcessDiagnosis process);

  // `world_size` is the number of ranks that the job had, if that is known.
  Diagnosis finish(std::optional<std::uint64_t> world_size) &&;

 private:
  void close_rank();

  Diagnosis whole_;
  std::vector<ProcessDiagnosis> of_rank_;
  std::set<std::uint64_t> ranks_;
  std::map<std::uint32_t, RankTail> tails_;  // of each rank's latest process
  std::optional<WarningKind> hidden_hang_;
  LawCheck laws_;
};

// Diagnoses the processes on all cores, and hands them over in order.
void diagnose_processes(std::span<const RunPart> parts, const ProcessScope& scope,
                        const std::function<void(ProcessDiagnosis)>& take);

// Of all processes of a recording or a dump. One that cannot be read is a warning.
Diagnosis diagnose_run(const std::filesystem::path& recording, std::span<const RunPart> parts, StepRange steps = {});

}  // namespace opscope
