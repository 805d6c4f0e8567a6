#include "api/diagnose.h"

#include <fmt/core.h>

#include "analysis/nonfinite/diagnose.h"
#include "analysis/statistics/diagnose_statistics.h"
#include "api/runs.h"
#include "base/error.h"

namespace opscope {

Diagnosis diagnose(const std::filesystem::path& recording, StepRange steps) {
  Diagnosis whole;
  for (const RunPart& part : open_run(recording)) {
    try {
      const Trace trace = part.read(steps);
      const DiagnosisScope scope{.steps = steps};
      merge_into(whole, trace.properties.contains("imported") ? diagnose_statistics(trace, scope)
                                                              : diagnose_trace(trace, scope));
    } catch (const Error& error) {
      // One rank's loss must not hide what the others say.
      merge_into(whole, {.warnings = {error.what()}, .is_partial = true});
    }
  }
  if (whole.ops != 0) return whole;
  if (whole.processes == 0) throw Error(whole.warnings.front());
  if (!steps.is_everything()) throw Error(fmt::format("{} holds no op of steps {}", recording.string(), steps.text()));
  throw Error(fmt::format("{} holds no op that can be read{}", recording.string(),
                          whole.warnings.empty() ? "" : ": " + whole.warnings.front()));
}

}  // namespace opscope
