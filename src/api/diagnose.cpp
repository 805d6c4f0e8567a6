#include "api/diagnose.h"

#include <fmt/core.h>

#include "analysis/diagnose/diagnose_run.h"
#include "api/runs.h"
#include "base/error.h"
#include "report/warning_text.h"

namespace opscope {

Diagnosis diagnose(const std::filesystem::path& recording, StepRange steps) {
  Diagnosis whole = diagnose_run(recording, open_run(recording), steps);
  if (whole.ops != 0 || whole.has_findings()) return whole;
  if (whole.processes == 0) throw Error(warning_text(whole.warnings.front()));
  if (!steps.is_everything()) throw Error(fmt::format("{} holds no op of steps {}", recording.string(), steps.text()));
  throw Error(fmt::format("{} holds no op that can be read{}", recording.string(), first_reason(whole.warnings)));
}

}  // namespace opscope
