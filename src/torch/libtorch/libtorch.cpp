#include "opscope/libtorch.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <torch/nn/module.h>
#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/version.h>

#include <bit>
#include <exception>

extern "C" const opscope::adapter::Framework* opscope_adapter(const opscope::adapter::Core* core);

namespace opscope {
namespace {

void* handle(const at::Tensor& tensor) { return tensor.unsafeGetTensorImpl(); }

void publish_settings() {
  const auto set_switch = [](std::string_view key, bool on) { native::set_built_in_vital(key, on ? "True" : "False"); };
  native::set_built_in_vital("Version.torch", TORCH_VERSION);
  native::set_built_in_vital("Settings.seed", std::to_string(at::detail::getDefaultCPUGenerator().current_seed()));
  native::set_built_in_vital("Settings.threads", std::to_string(at::get_num_threads()));
  set_switch("Settings.deterministic_algorithms", at::globalContext().deterministicAlgorithms());
  set_switch("Settings.cudnn_deterministic", at::globalContext().deterministicCuDNN());
  set_switch("Settings.cudnn_benchmark", at::globalContext().benchmarkCuDNN());
}

// The state of other optimizers is told from how it is used.
template <class State>
void name_moments(const torch::optim::OptimizerParamState& state) {
  if (const auto* moments = dynamic_cast<const State*>(&state)) {
    native::name_optimizer_state(handle(moments->exp_avg()), "exp_avg");
    native::name_optimizer_state(handle(moments->exp_avg_sq()), "exp_avg_sq");
  }
}

void name_tensors_of(const torch::optim::Optimizer& optimizer) {
  for (const auto& group : optimizer.param_groups()) {
    for (const at::Tensor& parameter : group.params()) native::name_parameter(handle(parameter), "");
  }
  for (const auto& [parameter, state] : optimizer.state()) {
    name_moments<torch::optim::AdamParamState>(*state);
    name_moments<torch::optim::AdamWParamState>(*state);
  }
}

}  // namespace

Recording::Recording(std::string_view directory, const RecordingOptions& options)
    : is_on_(native::start(opscope_adapter, directory, options)), exceptions_at_start_(std::uncaught_exceptions()) {
  if (is_on_) publish_settings();
}

Recording::~Recording() {
  if (is_on_) native::stop(std::uncaught_exceptions() > exceptions_at_start_);
}

void Recording::watch(const torch::nn::Module& model) const {
  if (!is_on_) return;
  for (const auto& item : model.named_parameters()) native::name_parameter(handle(item.value()), item.key());
  for (const auto& item : model.named_buffers()) native::name_buffer(handle(item.value()), item.key());
}

void Recording::backward(const at::Tensor& loss) {
  // Settings and names seldom change, so they are looked up ever more rarely.
  if (is_on_ && std::has_single_bit(++passes_)) publish_settings();
  native::begin_backward(handle(loss));
  try {
    native::stop_if_damaged();
    loss.backward();
  } catch (...) {
    native::end_backward();
    throw;
  }
  native::end_backward();
}

void Recording::step(torch::optim::Optimizer& optimizer) {
  native::begin_update(&optimizer);
  optimizer.step();
  native::end_update(&optimizer);
  if (is_on_ && std::has_single_bit(++steps_)) name_tensors_of(optimizer);
  native::stop_if_damaged();
}

void Recording::step() const {
  if (!is_on_) return;
  native::begin_update(nullptr);
  native::end_update(nullptr);
}

}  // namespace opscope
