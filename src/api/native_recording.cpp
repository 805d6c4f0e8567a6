#include <array>
#include <cstdlib>

#include "api/destination.h"
#include "api/recording.h"
#include "base/error.h"
#include "base/run_variable.h"
#include "opscope/recording.h"
#include "record/core_table.h"
#include "record/native_stacks.h"
#include "report/results/diagnosis_report.h"
#include "vitals/registry.h"

namespace opscope::native {
namespace {

std::atomic<bool> stops_on_nan = false;
std::unique_ptr<Claim> native_claim;

RecordSettings settings_from(std::string_view directory, const RecordingOptions& options) {
  RecordSettings settings{.stop_on_nan = options.stop_on_nan};
  if (!options.steps.empty()) settings.selection.steps = StepRange::parse(options.steps);
  if (!options.max_size.empty()) settings.max_bytes = parse_max_size(options.max_size);
  native_claim = claim_destination(directory, options.overwrite, ".overwrite = true", {}, settings);
  return settings;
}

void label(void* tensor, const TensorName& name) noexcept {
  with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) { recorder.label(tensor, name); });
}

std::uint64_t signaller(const void* optimizer) { return reinterpret_cast<std::uintptr_t>(optimizer); }

}  // namespace

bool start(adapter::EntryPoint adapter, std::string_view directory, const RecordingOptions& options) {
  const char* const handed_down = std::getenv(kRunVariable);
  if (directory.empty() && (handed_down == nullptr || *handed_down == '\0')) return false;
  if (is_recording()) throw Error("this process is being recorded already");
  const adapter::Framework* const framework = adapter(&core_table());
  if (framework == nullptr) throw Error("this program was built against another version of opscope; build it again");
  const RecordSettings settings =
      directory.empty() ? record_settings_from_variable(handed_down) : settings_from(directory, options);
  if (settings.dry_run) throw Error("a dry run needs Python's fake tensors; in C++, make the tensors on torch::kMeta");
  stops_on_nan = settings.stop_on_nan;
  start_recording(settings, 0, {}, *framework, native_stacks());
  return true;
}

void stop(bool by_exception) noexcept {
  deactivate(by_exception ? Outcome::kException : Outcome::kFinished, "");
  native_claim.reset();
}

void set_built_in_vital(std::string_view key, std::string_view value) {
  if (is_recording()) opscope::set_built_in_vital(key, value);
}

void name_parameter(void* tensor, std::string_view name) noexcept { label(tensor, {Role::kParameter, name}); }
void name_buffer(void* tensor, std::string_view name) noexcept { label(tensor, {Role::kBuffer, name}); }
void name_optimizer_state(void* tensor, std::string_view name) noexcept {
  label(tensor, {.role = Role::kOptimizerState, .key = name});
}

void begin_backward(void* loss) noexcept {
  with_recorder(
      [&](Recorder& recorder, ThreadState& thread) { recorder.begin_backward(thread, std::array{loss}, {}); });
}

void end_backward() noexcept {
  with_recorder([](Recorder& recorder, ThreadState& thread) { recorder.end_backward(thread, false); });
}

void begin_update(const void* optimizer) noexcept {
  with_recorder(
      [&](Recorder& recorder, ThreadState& thread) { recorder.begin_update(thread, signaller(optimizer), false); });
}

void end_update(const void* optimizer) noexcept {
  with_recorder([&](Recorder& recorder, ThreadState& thread) {
    recorder.end_update(thread, signaller(optimizer),
                        optimizer == nullptr ? StepSignal::kManual : StepSignal::kOptimizer);
  });
}

void stop_if_damaged() {
  if (!stops_on_nan) return;
  if (const auto diagnosis = check_for_damage()) {
    deactivate(Outcome::kStoppedOnDamage, "");
    throw Error(diagnosis_text(*diagnosis));
  }
}

}  // namespace opscope::native
