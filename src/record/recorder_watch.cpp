// What the recorder does for a job that is watched or replayed.
#include <cmath>
#include <limits>
#include <memory>

#include "base/rank.h"
#include "record/recorder.h"
#include "trace/kept_step.h"

namespace opscope {
namespace {

double norm_in(const Digest& digest) {
  if (digest.nan != 0) return std::numeric_limits<double>::quiet_NaN();
  return digest.nonfinite() != 0 ? std::numeric_limits<double>::infinity() : static_cast<double>(digest.l2());
}

}  // namespace

void Recorder::note_gradients(const LeafGradients& gradients) {
  const auto note = [this](const void* leaf, double norm) { vitals_.note_gradient(leaf, norm); };
  transact([&] {
    measure_gradients(gradients, note);
    has_measured_gradients_ |= !gradients.empty();
  });
}

std::optional<Alarm> Recorder::judge_step(Sequel sequel, const std::function<LeafGradients()>& gradients) {
  bool is_due = false;
  bool has_gradients = false;
  transact([&] {
    is_due = !graphs_.is_capturing() && std::exchange(awaits_judgement_, false);
    has_gradients = has_measured_gradients_;
    if (is_due) writer_.want_folder();
  });
  if (!is_due) return std::nullopt;
  // A graph's replay makes them without a call to backward, and some trainers hand them to the optimizer late.
  if (!has_gradients) note_gradients(gradients());
  await_devices();
  StepSummary figures;
  transact([&] {
    has_measured_gradients_ = false;
    figures = vitals_.so_far(clock_.step());
  });
  const bool may_be_repaired = !std::isfinite(figures.gradient_norm.value_or(0)) && sequel == Sequel::kUpdate;
  if (may_be_repaired && !watch_is_over() && are_finite(gradients())) figures.gradient_norm.reset();
  std::optional<Alarm> alarm;
  transact([&] {
    if (known_rank()) watch_.join_ranks(bad_step_board_path(writer_.folder().parent_path()));
    alarm = watch_.judge(figures, sequel);
  });
  return alarm;
}

// One pass of a large model may take longer than the queue's patience.
void Recorder::await_devices() {
  constexpr int kMostTurns = 120;
  bool is_done = false;
  for (int turn = 0; turn < kMostTurns && !is_done; ++turn) {
    transact([&] {
      devices_.drain();
      is_done = devices_.is_idle();
    });
  }
}

bool Recorder::are_finite(const LeafGradients& gradients) {
  const auto sum = std::make_shared<double>(0);
  transact([&] { measure_gradients(gradients, [sum](const void* /*leaf*/, double norm) { *sum += norm; }); });
  await_devices();
  const std::lock_guard lock(mutex_);
  return std::isfinite(*sum);
}

void Recorder::note_unused_loss(void* loss) {
  const std::vector<adapter::Tensor> losses = describe_all({&loss, 1});
  transact([&] {
    clock_.begin_backward();
    follow_clock();
    note_losses(losses);
  });
}

void Recorder::note_unscaled_loss(void* loss) {
  transact([&] { with_number(loss, [this](double number) { vitals_.note_unscaled_loss(number); }); });
}

void Recorder::note_learning_rates(std::vector<std::optional<double>> rates) {
  transact([&] { devices_.in_turn([this, own = std::move(rates)] { optimizers_.add_learning_rates(own); }); }, false);
}

void Recorder::note_bad_step(const BadStep& bad) {
  transact([&] { writer_.add(bad); });
}

void Recorder::begin_training() {
  transact([&] { devices_.in_turn([this] { watch_.begin_training(); }); }, false);
}

bool Recorder::watch_is_over() {
  const std::lock_guard lock(mutex_);
  return watch_.is_over();
}

void Recorder::forget_values(std::span<void* const> tensors) {
  const std::vector<adapter::Tensor> described = describe_all(tensors);
  transact([&] {
    for (const adapter::Tensor& tensor : described) values_.forget(tensor);
  });
}

void Recorder::measure_gradients(const LeafGradients& gradients, const std::function<void(const void*, double)>& take) {
  if (graphs_.is_capturing()) return;
  for (const auto& [leaf, handle] : gradients) {
    adapter::Tensor gradient;
    const auto elements = framework_.describe(handle, &gradient) ? elements_anywhere(gradient) : std::nullopt;
    bool is_measured = elements.has_value();
    if (elements && gradient.is_on_device) {
      is_measured = devices_.start(*elements, gradient.device,
                                   [take, own = leaf](const Digest& digest) { take(own, norm_in(digest)); });
    } else if (elements) {
      devices_.in_turn(
          [take, own = leaf, norm = norm_in(compute_digest(*elements, framework_.parallel_for))] { take(own, norm); });
    }
    if (!is_measured && notices_.emplace("gradients").second)
      writer_.add(Notice{"some gradients could not be read, and were not watched"});
  }
}

}  // namespace opscope
