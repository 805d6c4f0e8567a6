#include "analysis/compare_runs/compared_run.h"

#include <algorithm>

#include "analysis/diagnose/crash.h"
#include "analysis/diagnose/diagnose_run.h"
#include "analysis/unchecked.h"
#include "analysis/vitals.h"
#include "base/error.h"

namespace opscope {
namespace {

// A forward pass has Inf in its masks, and that does no harm unless it comes further.
bool has_sign_of_damage(const Trace& trace) {
  const auto counts = [&](const Value* value) {
    return value != nullptr ? trace.digest_counts(*value).value_or(Digest{}) : Digest{};
  };
  const auto is_nonfinite = [&](ValueId id) { return counts(trace.find_value(id)).nonfinite() != 0; };
  const auto spoils_update = [&](const Op& op) {
    return op.phase == Phase::kOptimizer && std::ranges::any_of(op.outputs, is_nonfinite, &Port::value);
  };
  return std::ranges::any_of(trace.values, [&](const Value& value) { return counts(&value).nan != 0; }) ||
         std::ranges::any_of(trace.marks, is_nonfinite, &Mark::value) || std::ranges::any_of(trace.ops, spoils_update);
}

bool has_troubled_vitals(const ProcessFolder& folder) {
  try {
    const ProcessVitals process = read_process_vitals(folder);
    return crash_cause(process.end()) || process.count("Training.first_nonfinite_loss_step") ||
           process.state() == RunState::kStoppedOnNan;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

ComparedRun::ComparedRun(std::filesystem::path path, std::vector<RunPart> parts)
    : path_(std::move(path)), plain_parts_(parts), parts_(std::move(parts)) {
  if (std::filesystem::is_directory(path_)) folders_ = list_process_folders(path_);
  for (RunPart& part : parts_) {
    part.read = [this, read = std::move(part.read)](ReadScope scope) {
      Trace trace = read(scope);
      if (!trace.is_dump()) survey(trace);
      return trace;
    };
  }
}

void ComparedRun::survey(const Trace& trace) {
  const UncheckedTensors unchecked = find_unchecked(trace);
  // Each window of steps, and each rank, has a count of its own.
  for (const Warning& warning : unchecked.warnings) {
    const auto same = std::ranges::find_if(
        warnings_, [&](const Warning& one) { return one.kind == warning.kind && one.text == warning.text; });
    if (same == warnings_.end()) {
      warnings_.push_back(warning);
    } else {
      same->counts = std::max(same->counts, warning.counts);
    }
  }
  has_nonfinite_ = has_nonfinite_ || has_sign_of_damage(trace);
  is_unfinished_ |= !trace.ending || trace.ending->outcome != Outcome::kFinished;
  skips_tensors_ |= trace.skips_ops() || !unchecked.warnings.empty();
  is_blind_ |= unchecked.hides_result;
}

std::vector<std::vector<StepSummary>> ComparedRun::summaries() const {
  std::vector<std::vector<StepSummary>> ranks;
  std::optional<std::uint32_t> last_rank;
  for (const ProcessFolder& folder : folders_) {
    if (folder.rank != last_rank && !ranks.emplace_back(read_summaries(folder.path).steps).empty())
      last_rank = folder.rank;
  }
  return ranks;
}

void ComparedRun::add_limits_to(Comparison& comparison) const {
  comparison.ends.is_unfinished |= is_unfinished_;
  comparison.ends.skips_tensors |= skips_tensors_;
  comparison.ends.is_blind |= is_blind_;
  merge_into(comparison.warnings, warnings_);
}

Diagnosis ComparedRun::diagnosis_if_troubled() const {
  return has_nonfinite_ || std::ranges::any_of(folders_, has_troubled_vitals) ? diagnose_run(path_, plain_parts_)
                                                                              : Diagnosis{};
}

}  // namespace opscope
