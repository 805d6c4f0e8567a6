#include "record/run_vitals.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <array>
#include <cmath>
#include <ctime>

#include "record/fatal_signals.h"
#include "vitals/process_vitals.h"
#include "vitals/registry.h"

namespace opscope {
namespace {

void set_count(std::string_view key, std::uint64_t count) { set_built_in_vital(key, std::to_string(count)); }
void set_seconds(std::string_view key, double seconds) { set_built_in_vital(key, fmt::format("{:.4g}", seconds)); }

void set_number(std::string_view key, double number) {
  set_built_in_vital(key, std::isnan(number) ? "nan" : fmt::format("{:.7g}", number));
}

void set_to_now(std::string_view key) {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%TZ", ::gmtime_r(&now, &parts));
  set_built_in_vital(key, text.data());
}

double seconds_in(std::uint64_t time_ns) { return static_cast<double>(time_ns) * 1e-9; }

void set_progress(std::uint64_t time_ns) {
  set_to_now("Run.last_seen");
  set_built_in_vital("Run.seconds", fmt::format("{:.3f}", seconds_in(time_ns)));
  if (rusage usage{}; ::getrusage(RUSAGE_SELF, &usage) == 0) {
    set_count("Memory.peak_resident_bytes", static_cast<std::uint64_t>(usage.ru_maxrss) * 1024);
  }
}

}  // namespace

RunVitals::RunVitals() {
  begin_recording_vitals();
  set_process_vitals();
  set_built_in_vital("Run.state", "running");
  set_to_now("Run.started");
  set_count("Training.steps", 0);
}

std::filesystem::path RunVitals::keep_in(std::filesystem::path process_folder) {
  // First, since only a signal that nothing handles yet is noted, and a mapped file has a handler for one.
  if (!is_finished_) note_fatal_signals_in(process_folder);
  file_ = std::make_shared<VitalsWriter>(process_folder);
  listen();
  if (is_finished_) listen_to_vitals({});
  return process_folder;
}

void RunVitals::move_with(const std::function<std::filesystem::path()>& move) {
  listen_to_vitals({});
  const std::filesystem::path folder = move();
  file_->note_moved_to(folder);
  note_fatal_signals_in(folder);
  listen();
}

void RunVitals::listen() {
  listen_to_vitals(
      [file = file_](std::string_view key, std::string_view text, bool appends) { file->store({key, text, appends}); });
}

// It is published at once, since the backward pass may be where the job dies.
void RunVitals::note_loss(std::uint64_t step, double loss) {
  loss_ = (loss_step_ == step ? loss_ : 0) + loss / loss_scale_;
  loss_step_ = step;
  set_number("Training.loss", loss_);
  if (!first_loss_step_) first_loss_step_ = step;
  if (first_loss_step_ == step) set_number("Training.first_loss", loss_);
  if (!std::isfinite(loss_) && !std::exchange(loss_was_nonfinite_, true)) {
    set_count("Training.first_nonfinite_loss_step", step);
  }
}

double RunVitals::without_overflow(double loss) {
  const auto unscaled = std::exchange(unscaled_loss_, std::nullopt);
  return unscaled && std::isinf(loss) ? *unscaled * loss_scale_ : loss;
}

void RunVitals::note_gradient(const void* leaf, std::optional<double> norm) {
  has_unread_gradient_ |= !norm;
  gradient_norms_[leaf] = norm.value_or(0);
}

void RunVitals::note_data_wait(double seconds, std::uint64_t batches) {
  set_built_in_vital("Dataloader.enabled", "True");
  set_count("Dataloader.batches", batches_ += batches);
  set_built_in_vital("Dataloader.wait_seconds", fmt::format("{:.3f}", data_wait_seconds_ += seconds));
}

void RunVitals::note_tensor_peak(std::string_view device, std::uint64_t bytes) {
  set_count(fmt::format("Memory.peak_tensor_bytes.{}", device), bytes);
}

StepSummary RunVitals::so_far(std::uint64_t step) const {
  return {step, 0, loss_step_ == step ? std::optional(loss_) : std::nullopt, gradient_norm(), loss_scale_};
}

StepSummary RunVitals::end_step(std::uint64_t step, StepSignal signal, std::uint64_t time_ns) {
  StepSummary summary = so_far(step);
  summary.time_ns = time_ns;
  summary.loss_scale.reset();
  gradient_norms_.clear();
  has_unread_gradient_ = false;
  if (summary.gradient_norm) set_number("Training.gradient_norm", *summary.gradient_norm);
  if (signal == StepSignal::kScaler) {
    // The program may leave out the scaler's step itself.
    skipped_steps_ += scaler_has_skipped_ || !optimizer_has_stepped_ ? 1 : 0;
    summary.loss_scale = loss_scale_;
    set_count("Training.skipped_steps", skipped_steps_);
    set_built_in_vital("Training.loss_scale", fmt::format("{}", std::exchange(loss_scale_, 1)));
  }
  optimizer_has_stepped_ = scaler_has_skipped_ = false;
  // A second optimizer may end the same step again.
  if (step < steps_) return summary;
  // The first step holds the program's start.
  if (steps_ != 0) step_seconds_.add(seconds_in(time_ns) - last_step_end_);
  last_step_end_ = seconds_in(time_ns);
  set_count("Training.steps", steps_ = step + 1);
  // They would take a hundredth of a very short step.
  constexpr double kSecondsBetweenTimes = 0.1;
  if (steps_ <= 2 || last_step_end_ - last_published_ >= kSecondsBetweenTimes) publish_times(time_ns);
  return summary;
}

std::uint64_t RunVitals::finish(const Ending& ending) {
  constexpr std::string_view kStates[] = {"finished", "exception", "stopped_on_nan", "recorder_failed"};
  is_finished_ = true;
  publish_times(ending.time_ns);
  if (!ending.message.empty()) set_built_in_vital("Run.error", ending.message);
  set_built_in_vital("Run.state", kStates[static_cast<std::size_t>(ending.outcome)]);
  stop_noting_fatal_signals();
  listen_to_vitals({});
  end_recording_vitals();
  return file_ ? file_->size() : 0;
}

void RunVitals::seal() {
  if (file_) std::exchange(file_, nullptr)->seal();
}

std::optional<double> RunVitals::gradient_norm() const {
  if (gradient_norms_.empty()) return std::nullopt;
  double squares = 0;
  for (const auto& [leaf, norm] : gradient_norms_) squares += norm * norm;
  // A norm that left out the gradients without a digest would mislead.
  if (has_unread_gradient_ && std::isfinite(squares)) return std::nullopt;
  return std::sqrt(squares) / loss_scale_;
}

void RunVitals::publish_times(std::uint64_t time_ns) {
  last_published_ = seconds_in(time_ns);
  set_progress(time_ns);
  if (step_seconds_.longest() == 0) return;
  set_seconds("Training.step_seconds_p50", step_seconds_.percentile(0.5));
  set_seconds("Training.step_seconds_p90", step_seconds_.percentile(0.9));
  set_seconds("Training.step_seconds_p99", step_seconds_.percentile(0.99));
  set_seconds("Training.step_seconds_max", step_seconds_.longest());
}

}  // namespace opscope
