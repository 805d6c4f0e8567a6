// All that one process adds to the diagnosis of a run. It needs no other process, and outlives the trace.
#pragma once

#include <optional>
#include <string>

#include "analysis/findings/diagnosis.h"
#include "analysis/hang/missed_collective.h"
#include "analysis/laws/check_laws.h"
#include "trace/run_part.h"

namespace opscope {

struct ProcessDiagnosis {
  std::uint32_t rank = 0;
  Diagnosis own;
  std::optional<ProcessLaws> laws;
  std::optional<RankTail> tail;
  std::optional<WarningKind> hidden_hang;

  // These tell a helper from the process that did the work.
  ProcessEnd end;
  std::string birth;
  std::string parent_birth;
};

// The same for all processes of a run.
struct ProcessScope {
  StepRange steps;
  bool has_other_processes = false;
  std::uint64_t read_limit = 0;
};

// If the process cannot be read, that is a warning.
ProcessDiagnosis diagnose_process(const RunPart& part, const ProcessScope& scope);

}  // namespace opscope
