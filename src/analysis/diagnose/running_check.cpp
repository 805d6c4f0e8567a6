#include "analysis/diagnose/running_check.h"

#include <algorithm>
#include <utility>

#include "analysis/nonfinite/damage_sweep.h"
#include "analysis/nonfinite/diagnose.h"
#include "trace/excerpt.h"
#include "trace/trace_reader.h"

namespace opscope {
namespace {

// Both are small, since the memory is the training process's.
constexpr std::uint64_t kLimitOfLook = 4 << 20;
constexpr std::uint64_t kLimitOfStory = 16 << 20;

const DiagnosisScope running_scope{.progress = Progress::kRunning};

// Follows the damage to its birth, in whichever step that was. It may then turn out to be none.
Diagnosis diagnose_from(const ProcessFolder& folder, OpId first_op) {
  const auto survey =
      survey_if_large({.rank = folder.rank, .folder = folder.path}, {}, std::min(read_limit(), kLimitOfStory));
  if (!survey) return diagnose_trace(read_trace(folder), running_scope);
  DamageTally damage =
      sweep_for_damage(*survey, running_scope, survey->stretch_of(&Stretch::ops, first_op).value_or(0));
  Excerpt end(*survey);
  end.add_before(survey->stretches().size(), 1);
  Diagnosis diagnosis = diagnose_trace(end.read(), running_scope, std::move(damage));
  diagnosis.ops = survey->op_count();
  diagnosis.steps = survey->ended_step_count();
  return diagnosis;
}

}  // namespace

std::optional<Diagnosis> RunningCheck::look(const std::filesystem::path& folder, std::uint64_t step,
                                            std::uint64_t steps_back) {
  const std::lock_guard lock(mutex_);
  if (!latest_ || latest_->folder().path != folder)
    latest_.emplace(list_process_folders(folder).front(), std::min(read_limit(), kLimitOfLook));
  Survey& survey = *latest_;
  // One step more, for the values that the first of them reads.
  survey.update({.first = step - std::min(step, steps_back + 1)});
  if (survey.stretches().empty()) return std::nullopt;
  const OpId checked = std::exchange(checked_op_, survey.stretches().back().ops.last);
  const std::size_t first = survey.stretch_of(&Stretch::ops, checked).value_or(0);
  if (sweep_for_damage(survey, running_scope, first, Origins::Depth::kValues).findings().empty()) return std::nullopt;
  Diagnosis diagnosis = diagnose_from(survey.folder(), survey.stretches()[first].ops.first);
  return diagnosis.has_findings() ? std::optional(std::move(diagnosis)) : std::nullopt;
}

void RunningCheck::forget() {
  const std::lock_guard lock(mutex_);
  latest_.reset();
  checked_op_ = 0;
}

}  // namespace opscope
