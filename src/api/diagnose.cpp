#include "api/diagnose.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/diagnose/diagnose_run.h"
#include "api/runs.h"
#include "base/error.h"
#include "base/suggest.h"
#include "report/findings/broken_law.h"
#include "report/warning_text.h"

namespace opscope {
namespace {

void leave_out(Diagnosis& diagnosis, const std::string& kind) {
  const auto is_of_kind = [&](const Finding& finding) { return wording_of(finding).kind == kind; };
  if (std::erase_if(diagnosis.findings, is_of_kind) + std::erase_if(diagnosis.suspicions, is_of_kind) != 0)
    diagnosis.ignored.push_back(kind);
}

}  // namespace

void check_ignorable(std::string_view kind) {
  if (std::ranges::count(ignorable_kinds(), kind) == 0)
    throw Error(fmt::format("'{}' is no kind that can be ignored; {}", kind, suggest(kind, ignorable_kinds())));
}

Diagnosis diagnose(const std::filesystem::path& recording, StepRange steps, std::span<const std::string> ignored) {
  std::ranges::for_each(ignored, check_ignorable);
  return finished(diagnose_run(recording, open_run(recording), steps), recording, steps, ignored);
}

Diagnosis finished(Diagnosis whole, const std::filesystem::path& recording, StepRange steps,
                   std::span<const std::string> ignored) {
  for (const std::string& kind : ignored) leave_out(whole, kind);
  if (whole.ops != 0 || whole.has_findings() || whole.observation != Observation::kOps) return whole;
  if (whole.processes == 0) throw Error(warning_text(whole.warnings.front()));
  if (!steps.is_everything()) throw Error(fmt::format("{} holds no op of steps {}", recording.string(), steps.text()));
  throw Error(fmt::format("{} holds no op that can be read{}", recording.string(), first_reason(whole.warnings)));
}

}  // namespace opscope
