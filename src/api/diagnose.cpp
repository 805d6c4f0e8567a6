#include "api/diagnose.h"

#include <fmt/core.h>

#include "analysis/nonfinite/diagnose.h"
#include "analysis/ranks/join.h"
#include "analysis/statistics/diagnose_statistics.h"
#include "analysis/vitals.h"
#include "api/runs.h"
#include "base/error.h"

namespace opscope {

Diagnosis diagnose(const std::filesystem::path& recording, StepRange steps) {
  Diagnosis whole;
  std::map<std::uint32_t, RankTail> tails;  // of each rank's latest process
  const std::vector<RunPart> parts = open_run(recording);
  for (const RunPart& part : parts) {
    try {
      const Trace trace = part.read(steps);
      const DiagnosisScope scope{.steps = steps};
      merge_into(whole, trace.properties.contains("imported") ? diagnose_statistics(trace, scope)
                                                              : diagnose_trace(trace, scope));
      if (parts.size() > 1 && steps.is_everything() && !trace.properties.contains("imported")) {
        auto tail = tail_of(trace, read_process_vitals({.rank = trace.rank, .path = trace.folder}));
        if (tail) tails[trace.rank] = std::move(*tail);
      }
    } catch (const Error& error) {
      // One rank's loss must not hide what the others say.
      merge_into(whole, {.warnings = {error.what()}, .is_partial = true});
    }
  }
  std::vector<RankTail> latest;
  latest.reserve(tails.size());
  for (auto& [rank, tail] : tails) latest.push_back(std::move(tail));
  whole.stall = find_stall(latest);
  conclude(whole);
  if (whole.ops != 0) return whole;
  if (whole.processes == 0) throw Error(whole.warnings.front());
  if (!steps.is_everything()) throw Error(fmt::format("{} holds no op of steps {}", recording.string(), steps.text()));
  throw Error(fmt::format("{} holds no op that can be read{}", recording.string(),
                          whole.warnings.empty() ? "" : ": " + whole.warnings.front()));
}

}  // namespace opscope
