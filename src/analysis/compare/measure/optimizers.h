// What the recorded optimizers let a comparison expect of updates.
#pragma once

#include "analysis/findings/divergence.h"
#include "trace/trace.h"

namespace opscope {

// Whether one divides by the size of its gradients, as Adam does.
bool has_adaptive_optimizer(const Trace& trace);

// These two pass over what only chooses a kernel, and are false where either run's settings are unknown.
bool optimizers_differ(const Trace& reference, const Trace& candidate);  // in their types or defaults
bool update_settings_differ(const Trace& reference, std::uint64_t their_step, const Trace& candidate,
                            std::uint64_t step);

struct SettingContrasts {
  std::vector<Contrast> contrasts;  // by the optimizer's own names, and with the learning rate first
  bool is_plain = false;            // a number differs by more than one that the program computes may
};

// Of the groups that updated one parameter.
SettingContrasts contrast_settings(const Trace& reference, const ParameterState& theirs, const Trace& candidate,
                                   const ParameterState& ours);

inline constexpr std::string_view kLearningRate = "lr";

}  // namespace opscope
