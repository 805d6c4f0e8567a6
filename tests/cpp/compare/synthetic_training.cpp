#include <cmath>
#include <ranges>
#include <utility>

#include "compare/synthetic_run.h"

namespace opscope::synthetic {

void SyntheticRun::enter_node(const std::string& name, const Op& forward, NodeKey key) {
  place_ = {.step = place_.step,
            .node = trace().nodes.size() + 1,
            .stack = forward.stack,
            .module = forward.module,
            .phase = Phase::kBackward};
  trace().nodes.push_back({.id = place_.node,
                           .step = place_.step,
                           .name = builder_.text(name),
                           .key = key,
                           .forward_op = key.leaf == 0 ? forward.id : 0,
                           .forward_stack = forward.stack,
                           .module = forward.module});
}

void SyntheticRun::accumulate(const Tensor& parameter, const Tensor& gradient) {
  const Numbers& numbers = gradient->numbers;
  if (parameter->gradient != nullptr) {
    update("aten::add_.Tensor", parameter->gradient, {gradient},
           mapped(parameter->gradient, [&](double own, std::size_t i) { return own + numbers[i]; }));
  } else {
    parameter->gradient = cast(gradient, parameter->dtype);
  }
  add_mark(MarkKind::kGradient, parameter->gradient, parameter->value);
}

void SyntheticRun::backward(const Tensor& loss, Line line) {
  add_mark(MarkKind::kLoss, loss);
  std::map<Tensor, Tensor> gradients{
      {loss, op("aten::ones_like", {}, loss->shape, Numbers(loss->numbers.size(), 1), {}, line)}};
  add_mark(MarkKind::kSeed, gradients[loss]);
  std::map<Tensor, Op> first_readers;
  for (const Taped& entry : tape_ | std::views::reverse) {
    if (!gradients.contains(entry.result)) continue;
    const Op forward = *trace().find_op(entry.op);
    enter_node("Backward", forward, {.sequence = forward.created_node - 1});
    for (std::size_t i = 0; i < entry.inputs.size(); ++i) {
      if (!entry.inputs[i]->requires_grad) continue;
      const Tensor part = entry.formula(gradients[entry.result], i);
      Tensor& sum = gradients[entry.inputs[i]];
      sum = sum == nullptr ? part : add(sum, part);
      first_readers[entry.inputs[i]] = forward;
    }
  }
  for (const auto& [name, parameter] : parameters_ | std::views::reverse) {
    if (!gradients.contains(parameter)) continue;
    enter_node("torch::autograd::AccumulateGrad", first_readers[parameter], {.leaf = parameter->value});
    accumulate(parameter, gradients[parameter]);
  }
  place_ = {.step = place_.step};
}

void SyntheticRun::unscale(double loss_scale, Line line) {
  place_.phase = Phase::kOptimizer;
  for (const auto& [name, parameter] : parameters_) {
    if (parameter->gradient == nullptr) continue;
    update("aten::div_.Tensor", parameter->gradient, {},
           mapped(parameter->gradient, [&](double own, std::size_t) { return own / loss_scale; }),
           {{"other", loss_scale}}, line);
  }
}

void SyntheticRun::run_optimizer(const std::string& type, const Arguments& settings,
                                 const std::function<void(const Tensor& parameter)>& update_one) {
  std::vector<OptimizerSetting> group;
  std::map<std::string, std::uint32_t> items;
  for (const auto& [name, number, kind] : settings) {
    const bool is_tuple = std::ranges::count(settings, name, &Argument::name) > 1;
    group.push_back({builder_.text(name), is_tuple ? ++items[name] : 0, kind, std::bit_cast<std::int64_t>(number)});
  }
  const bool is_first = trace().optimizers.size() == 1;
  if (is_first) trace().optimizers.push_back({1, builder_.text(type), builder_.text(type), keep(group)});
  const SettingsId id = trace().group_settings.size() + 1;
  trace().group_settings.push_back({id, keep(group)});
  trace().updates.push_back({place_.step, trace().ops.size(), 1, keep(std::vector{id})});
  const auto note_parameters = [&](bool is_initial) {
    for (const auto& [name, parameter] : parameters_) {
      const ValueId gradient = is_initial || parameter->gradient == nullptr ? 0 : parameter->gradient->value;
      trace().parameter_states.push_back({place_.step, is_initial, parameter->value, gradient, 1});
    }
  };

  if (is_first) note_parameters(true);
  place_.phase = Phase::kOptimizer;
  place_.in_optimizer = true;
  for (const auto& [name, parameter] : parameters_) {
    if (parameter->gradient != nullptr) update_one(parameter);
  }
  note_parameters(false);
  for (const auto& [name, parameter] : parameters_) parameter->gradient = nullptr;
  end_step(StepSignal::kOptimizer);
}

void SyntheticRun::sgd(const OptimizerOptions& options, Line line) {
  run_optimizer("SGD", {{"lr", options.lr}, {"momentum", options.momentum}}, [&](const Tensor& parameter) {
    const Tensor& gradient = parameter->gradient;
    const Tensor velocity = state(parameter, "momentum_buffer");
    update("aten::mul_.Tensor", velocity, {},
           mapped(velocity, [&](double own, std::size_t) { return own * options.momentum; }),
           {{"other", options.momentum}}, line);
    update("aten::add_.Tensor", velocity, {gradient},
           mapped(velocity, [&](double own, std::size_t i) { return own + gradient->numbers[i]; }), {{"alpha", 1}},
           line);
    update("aten::add_.Tensor", parameter, {velocity},
           mapped(parameter, [&](double own, std::size_t i) { return own - options.lr * velocity->numbers[i]; }),
           {{"alpha", -options.lr}}, line);
  });
}

void SyntheticRun::adam(const OptimizerOptions& options, Line line) {
  constexpr double kBeta2 = 0.999;
  constexpr double kEpsilon = 1e-8;
  run_optimizer("Adam", {{"lr", options.lr}, {"betas", options.momentum}, {"betas", kBeta2}, {"eps", kEpsilon}},
                [&](const Tensor& parameter) {
                  const Tensor& gradient = parameter->gradient;
                  const Tensor count = state(parameter, "step");
                  const Tensor mean = state(parameter, "exp_avg");
                  const Tensor square = state(parameter, "exp_avg_sq");
                  update("aten::add_.Tensor", count, {}, {count->numbers[0] + 1}, {{"other", 1}}, line);
                  const auto next_mean = [&](double own, std::size_t i) {
                    return std::lerp(gradient->numbers[i], own, options.momentum);
                  };
                  update("aten::lerp_.Scalar", mean, {gradient}, mapped(mean, next_mean),
                         {{"weight", 1 - options.momentum}}, line);
                  const auto next_square = [&](double own, std::size_t i) {
                    return std::lerp(std::pow(gradient->numbers[i], 2), own, kBeta2);
                  };
                  update("aten::addcmul_", square, {gradient, gradient}, mapped(square, next_square),
                         {{"value", 1 - kBeta2}}, line);
                  const double size = options.lr / (1 - std::pow(options.momentum, count->numbers[0]));
                  const double correction = 1 - std::pow(kBeta2, count->numbers[0]);
                  const auto next = [&](double own, std::size_t i) {
                    return own - size * mean->numbers[i] / (std::sqrt(square->numbers[i] / correction) + kEpsilon);
                  };
                  update("aten::addcdiv_", parameter, {mean, square}, mapped(parameter, next), {{"value", -size}},
                         line);
                });
}

}  // namespace opscope::synthetic
