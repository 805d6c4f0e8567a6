#pragma once

#include <tsl/robin_map.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>

#include "base/hashing.h"
#include "record/duration_histogram.h"
#include "trace/records.h"
#include "trace/summary_file.h"
#include "trace/vitals_file.h"

namespace opscope {

// The built-in vitals of one recording: how training goes, and how it ends. Not thread-safe.
class RunVitals {
 public:
  RunVitals();

  // From now on, every vital is also in this folder. Returns it.
  std::filesystem::path keep_in(std::filesystem::path process_folder);

  // `move` renames that folder and returns its new path. No vital is stored meanwhile.
  void move_with(const std::function<std::filesystem::path()>& move);

  void note_loss(std::uint64_t step, double loss);
  void note_loss_scale(double scale) { loss_scale_ = scale; }
  void note_unscaled_loss(double loss) { unscaled_loss_ = loss; }
  // The loss, scaled in double if it has overflowed only by its scale.
  double without_overflow(double loss);
  void note_gradient(const void* leaf, std::optional<double> norm);
  void note_optimizer_step() { optimizer_has_stepped_ = true; }
  void note_skipped_update() { scaler_has_skipped_ = true; }
  void note_data_wait(double seconds, std::uint64_t batches);
  void note_tensor_peak(std::string_view device, std::uint64_t bytes);
  StepSummary so_far(std::uint64_t step) const;
  StepSummary end_step(std::uint64_t step, StepSignal signal, std::uint64_t time_ns);

  // Returns the length of the file, or 0 if there is none yet.
  std::uint64_t finish(const Ending& ending);

  // After finish(), once the trace is closed too.
  void seal();

 private:
  void listen();
  std::optional<double> gradient_norm() const;
  void publish_times(std::uint64_t time_ns);

  std::shared_ptr<VitalsWriter> file_;  // written by whichever thread sets a vital, until finish()
  bool is_finished_ = false;
  std::uint64_t steps_ = 0;
  double last_step_end_ = 0;
  double last_published_ = 0;
  DurationHistogram step_seconds_;
  std::optional<std::uint64_t> loss_step_;
  std::optional<std::uint64_t> first_loss_step_;
  double loss_ = 0;
  bool loss_was_nonfinite_ = false;
  double loss_scale_ = 1;
  std::optional<double> unscaled_loss_;
  tsl::robin_map<const void*, double, AddressHash> gradient_norms_;
  bool has_unread_gradient_ = false;
  bool optimizer_has_stepped_ = false;
  bool scaler_has_skipped_ = false;
  std::uint64_t skipped_steps_ = 0;
  double data_wait_seconds_ = 0;
  std::uint64_t batches_ = 0;
};

}  // namespace opscope
