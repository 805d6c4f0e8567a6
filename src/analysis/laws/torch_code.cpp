#include "analysis/laws/torch_code.h"

#include "base/strings.h"

namespace opscope::laws {

TorchCode::TorchCode(const Trace& trace) : trace_(trace), by_stack_(trace.stacks.size()) {
  constexpr std::pair<std::string_view, Helper> kFiles[] = {{"/torch/nn/utils/clip_grad.py", kClipping},
                                                            {"/torch/utils/data/", kLoader},
                                                            {"/torch/utils/checkpoint.py", kCheckpoint},
                                                            {"/torch/nn/parameter.py", kParameter}};
  std::vector<std::uint8_t> by_frame(trace.frames.size());
  for (const Frame& frame : trace.frames) {
    if (frame.owner != CodeOwner::kFramework) continue;
    for (const auto& [file, helper] : kFiles) {
      if (contains(trace.text(frame.file), file)) by_frame[frame.id] = helper;
    }
  }
  for (const Stack& stack : trace.stacks) by_stack_[stack.id] = by_stack_[stack.caller] | by_frame[stack.frame];
}

// Unlike a clamp of the weights themselves.
bool TorchCode::clamps_by_hand(const Op& op) const {
  const OpMeaning& meaning = trace_.meaning(op);
  if (op.in_optimizer || meaning.role != OpRole::kClamp || !meaning.has(kInPlace) || op.inputs.empty()) return false;
  const Value* const input = trace_.find_value(op.inputs.front().value);
  return input != nullptr && trace_.label(*input) == nullptr;
}

StackId TorchCode::clipping_call(const Op& op) const {
  StackId stack = op.stack;
  while ((by_stack_[stack] & kClipping) != 0) stack = trace_.stacks[stack].caller;
  return stack;
}

}  // namespace opscope::laws
