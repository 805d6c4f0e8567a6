// What the recorder does for the program's hooks: backward passes, updates, and the figures of each step.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <ranges>

#include "record/listener.h"
#include "record/recorder.h"
#include "trace/digest_codec.h"

namespace opscope {
namespace {

// Signallers are otherwise objects' addresses.
constexpr std::uint64_t kBackwardSignaller = 1;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInf = std::numeric_limits<double>::infinity();

double number_in(const Digest& single) {
  if (single.nan != 0) return kNan;
  return single.pos_inf != 0 ? kInf : single.neg_inf != 0 ? -kInf : single.mean;
}

double norm_of(bool has_nan, bool has_inf, double finite_norm) { return has_nan ? kNan : has_inf ? kInf : finite_norm; }

double element_count(const adapter::Tensor& tensor) {
  double count = 1;
  for (const std::int64_t size : std::span(tensor.shape, tensor.rank)) count *= static_cast<double>(size);
  return count;
}

// "exp_avg of head.weight"
std::string shown_name(const TensorName& name) {
  if (name.key.empty() && name.name.empty()) return "";
  return fmt::format("{}{}{}{}", name.key, name.key.empty() || name.name.empty() ? "" : " of ", name.name, name.part);
}

}  // namespace

void Recorder::begin_backward(ThreadState& thread, std::span<void* const> roots, std::span<void* const> seeds) {
  if (!thread.nodes.empty()) return;
  const Site site = capture_site(thread);
  if (site.suppressed) return;
  thread.in_backward = true;
  failed_node_ = 0;
  // An optimizer that raised never reported its end.
  if (!thread.update_has_closure) {
    thread.update_depth = 0;
    std::erase_if(thread.containers, std::mem_fn(&Container::is_optimizer));
  }
  const std::vector<adapter::Tensor> losses = describe_all(roots);
  transact([&] {
    backward_site_ = site;
    if (graphs_.is_capturing()) {
      graphs_.note_backward(losses);
      return;
    }
    clock_.begin_backward();
    follow_clock();
    memory_.poll();
    note_losses(losses);
    for (const adapter::Tensor& seed : describe_all(seeds)) mark(MarkKind::kSeed, seed);
    devices_.flush();
  });
}

void Recorder::note_main_gradient(void* leaf, void* gradient) {
  const std::lock_guard lock(mutex_);
  main_gradients_[leaf] = gradient;
}

void Recorder::fail_backward(const ThreadState& thread, std::string_view message) {
  if (!thread.nodes.empty()) return;
  transact([&] {
    if (step_is_selected()) writer_.add(BackwardFailure{clock_.step(), last_op_, failed_node_, message});
  });
}

void Recorder::end_backward(ThreadState& thread, bool ends_step) {
  if (!thread.nodes.empty() || !std::exchange(thread.in_backward, false)) return;
  transact([&] {
    main_gradients_.clear();
    if (!graphs_.is_capturing()) clock_.end_backward(thread.id);
    if (ends_step && thread.update_depth == 0) end_step(thread, kBackwardSignaller, StepSignal::kBackward);
  });
}

void Recorder::begin_update(ThreadState& thread, std::uint64_t signaller, bool has_closure) {
  thread.update_has_closure |= has_closure;
  if (thread.update_depth++ > 0) return;
  transact([&] {
    clock_.begin_update(signaller);
    values_.begin_update();
    follow_clock();
  });
}

void Recorder::end_update(ThreadState& thread, std::uint64_t signaller, std::optional<StepSignal> signal) {
  if (thread.update_depth == 0) return;
  if (signal == StepSignal::kOptimizer)
    transact(
        [&] {
          if (!graphs_.is_capturing()) devices_.in_turn([this] { vitals_.note_optimizer_step(); });
        },
        false);
  if (--thread.update_depth > 0) return;
  thread.update_has_closure = false;
  // An optimizer that runs inside backward steps once per parameter, and the end of backward ends the step.
  if (signal && thread.nodes.empty()) transact([&] { end_step(thread, signaller, *signal); });
}

void Recorder::mark_loss_scale(void* scale) {
  transact([&] {
    for (const adapter::Tensor& tensor : describe_all({&scale, 1})) mark(MarkKind::kLossScale, tensor);
    with_number(scale, [this](double number) { vitals_.note_loss_scale(number); });
  });
}

void Recorder::note_returned(std::string_view name, void* on_host) {
  adapter::Tensor tensor;
  const auto elements = framework_.describe(on_host, &tensor) ? elements_anywhere(tensor) : std::nullopt;
  const EncodedDigest digest(elements ? compute_digest(*elements) : Digest{});
  const std::string masked = mask_secrets(name, TextKind::kName);
  transact([&] { writer_.add(Returned{masked, tensor.dtype, {tensor.shape, tensor.rank}, digest.bytes()}); });
}

OptimizerId Recorder::add_optimizer(std::string_view type, std::string_view torch_type, const GivenGroup& defaults) {
  OptimizerId id = 0;
  transact([&] { id = optimizers_.add_optimizer(type, torch_type, defaults); });
  return id;
}

void Recorder::note_update(OptimizerId optimizer, std::vector<GivenGroup> groups) {
  transact([&] {
    if (!step_is_selected()) return;
    // A setting on a device arrives late, and the record waits for it so that the program need not.
    const auto waiting = std::make_shared<std::vector<GivenGroup>>(std::move(groups));
    for (GivenSetting& setting : *waiting | std::views::join) {
      if (setting.tensor == nullptr) continue;
      with_number(setting.tensor, [waiting, &setting](double number) {
        setting.value = number;
        setting.tensor = nullptr;
      });
    }
    const OptimizerUpdate update{clock_.step(), last_op_, optimizer};
    devices_.in_turn([this, update, waiting] { optimizers_.add_update(update, *waiting); });
  });
}

void Recorder::note_scaler_decision(OptimizerId optimizer, std::span<void* const> overflow_flags) {
  transact([&] {
    const auto flags = std::make_shared<std::vector<double>>();
    for (void* flag : overflow_flags) with_number(flag, [flags](double number) { flags->push_back(number); });
    devices_.in_turn(
        [this, flags, optimizer, count = overflow_flags.size(), step = clock_.step(), is_kept = step_is_selected()] {
          const bool skipped = std::ranges::any_of(*flags, [](double flag) { return flag != 0; });
          if (skipped) vitals_.note_skipped_update();
          if (is_kept && (skipped || flags->size() == count)) writer_.add(ScalerDecision{step, optimizer, skipped});
        });
  });
}

void Recorder::note_parameters(OptimizerId optimizer, bool is_initial, std::span<const TrainedParameter> parameters) {
  transact([&] {
    if (!step_is_selected()) return;
    for (const TrainedParameter& parameter : parameters) {
      adapter::Tensor tensor;
      if (!framework_.describe(parameter.tensor, &tensor)) continue;
      const auto [name, shard] = values_.naming(tensor);
      values_.watch_parameter(tensor, is_initial);
      std::optional<ModuleTally::Parameter> tallied;
      if (!is_initial) {
        tallied = {parameter.tensor, module_tally_.module_of(name, symbols_.text_of(name))};
        values_.with_update_norm(tensor, [this, at = *tallied](std::optional<double> norm) {
          module_tally_.note(at, &ModuleNorms::update, norm);
        });
      }
      ParameterState state{.step = clock_.step(),
                           .is_initial = is_initial,
                           .parameter = note_state(tensor, shard, tallied, &ModuleNorms::parameters),
                           .optimizer = optimizer,
                           .group = parameter.group};
      if (parameter.gradient != nullptr && framework_.describe(parameter.gradient, &tensor)) {
        state.gradient = note_state(tensor, shard, tallied, &ModuleNorms::gradient);
      }
      writer_.add(state);
    }
  });
}

void Recorder::note_data_wait(double seconds, std::uint64_t batches) {
  transact([&] { vitals_.note_data_wait(seconds, batches); }, false);
}

void Recorder::label(void* tensor, const TensorName& name, std::optional<Shard> shard) {
  adapter::Tensor described;
  if (!framework_.describe(tensor, &described)) return;
  transact([&] {
    const Label label{.role = name.role,
                      .name = symbols_.text(shown_name(name)),
                      .placement = symbols_.text(name.placement),
                      .key = symbols_.text(name.key),
                      .owner = symbols_.text(name.owner)};
    values_.label(described, label, std::move(shard));
  });
}

std::vector<adapter::Tensor> Recorder::describe_all(std::span<void* const> handles) const {
  std::vector<adapter::Tensor> tensors;
  for (void* handle : handles) {
    if (!framework_.describe(handle, &tensors.emplace_back())) tensors.pop_back();
  }
  return tensors;
}

std::optional<LiveValue> Recorder::mark(MarkKind kind, const adapter::Tensor& tensor) {
  if (!step_is_selected()) return std::nullopt;
  const LiveValue value = values_.read(tensor, DigestNeed::kStatistics);
  writer_.add(Mark{kind, clock_.step(), last_op_, value.id});
  return value;
}

void Recorder::note_losses(std::span<const adapter::Tensor> losses) {
  awaits_judgement_ = true;
  for (const adapter::Tensor& loss : losses)
    with_number(loss, [this, step = clock_.step()](double number) { note_loss(number, step); });
  follow_clock();
  for (const adapter::Tensor& loss : losses) {
    const auto value = mark(MarkKind::kLoss, loss);
    if (!value || !value->is_nonfinite()) continue;
    nan_flag_.raise();
    writer_.note_damage();
  }
}

void Recorder::note_loss(double loss, std::uint64_t step) {
  // The steps before a replayed one only bring the program to it.
  if (options_.replay && !steps_.contains(step)) return;
  loss = vitals_.without_overflow(loss);
  vitals_.note_loss(step, loss);
  if (options_.watches) watch_.note_loss(step, loss);
  if (std::isfinite(loss)) return;
  steps_.note_nonfinite_loss(clock_.step());
  nan_flag_.raise();
  writer_.note_damage();
}

Leaf Recorder::identify_leaf(const adapter::Tensor& leaf) {
  return {leaf.identity, step_is_selected() ? values_.read(leaf, DigestNeed::kIdentity).id : 0};
}

void Recorder::mark_gradient(Leaf leaf, const adapter::Tensor& gradient) {
  if (!step_is_selected()) return;
  const LiveValue value = values_.peek(gradient, DigestNeed::kOwnOrder);
  nan_flag_.note_output(value, false, Phase::kBackward, {});
  with_norm(gradient, value, [this, leaf](std::optional<double> norm) { vitals_.note_gradient(leaf.identity, norm); });
  writer_.add(Mark{MarkKind::kGradient, clock_.step(), last_op_, value.id, leaf.value});
}

void Recorder::mark_main_gradient(OpenNode& node) {
  adapter::Tensor gradient;
  if (node.main_gradient != nullptr && framework_.describe(std::exchange(node.main_gradient, nullptr), &gradient))
    mark_gradient(node.leaf, gradient);
}

ValueId Recorder::note_state(const adapter::Tensor& tensor, const Shard* shard,
                             std::optional<ModuleTally::Parameter> tallied, ModuleTally::Norm which) {
  const LiveValue value = values_.read(tensor, DigestNeed::kOwnOrder);
  if (tallied) {
    with_norm(tensor, value,
              [this, which, at = *tallied](std::optional<double> norm) { module_tally_.note(at, which, norm); });
  }
  return shard == nullptr ? value.id : values_.add_shard(tensor, value.id, *shard);
}

void Recorder::with_number(void* handle, const std::function<void(double)>& take) {
  if (adapter::Tensor tensor; framework_.describe(handle, &tensor)) with_number(tensor, take);
}

void Recorder::with_number(const adapter::Tensor& tensor, const std::function<void(double)>& take) {
  const auto elements = elements_anywhere(tensor);
  if (!elements || element_count(tensor) != 1 || graphs_.is_capturing()) return;
  if (tensor.is_on_device) {
    devices_.start(*elements, tensor.device, [take](const Digest& digest) { take(number_in(digest)); });
  } else {
    devices_.in_turn([take, number = number_in(compute_digest(*elements))] { take(number); });
  }
}

void Recorder::with_norm(const adapter::Tensor& tensor, const LiveValue& value,
                         const std::function<void(std::optional<double>)>& take) {
  const double count = element_count(tensor);
  values_.when_digested(value, [take, count, is_sparse = tensor.dense_rank != 0](const LiveValue& known) {
    // A sparse tensor may store several values for one element, so theirs is not its norm.
    const bool has_norm = known.digest_owner != 0 && !known.is_awaited && (!is_sparse || known.is_nonfinite());
    take(has_norm ? std::optional(norm_of(known.has_nan, known.has_inf, known.rms * std::sqrt(count))) : std::nullopt);
  });
}

void Recorder::end_step(ThreadState& thread, std::uint64_t signaller, StepSignal signal) {
  if (graphs_.is_capturing()) {
    graphs_.note_step_end(signal);
    return;
  }
  // By now the stream waits for the calls that ran beside it, too.
  if (step_is_selected()) mark_stream(last_collective_);
  clock_.end_step(signaller, thread.id, signal);
  if (step_is_selected()) writer_.add(StepEnd{clock_.step(), now_ns(), signal});
  memory_.poll();
  memory_.publish_peaks();
  if (Listener* const listening = listener()) listening->end_step(clock_.step(), signal);
  devices_.in_turn([this, step = clock_.step(), signal, time_ns = now_ns()] {
    StepSummary summary = vitals_.end_step(step, signal, time_ns);
    if (options_.watches) watch_.note_step(summary);
    summary.modules = module_tally_.take();
    summary.learning_rates = optimizers_.take_learning_rates();
    // They are those of an early step, and would pass for the job's.
    if (options_.replay) summary.learning_rates.clear();
    writer_.add_summary(std::move(summary));
  });
  devices_.flush();
  // The vitals need it, even if no step is selected yet.
  writer_.want_folder();
  follow_clock();
}

}  // namespace opscope
