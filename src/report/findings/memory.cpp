#include <fmt/format.h>

#include "base/sizes.h"
#include "report/findings/kinds.h"
#include "report/op_text.h"
#include "report/text.h"

namespace opscope::words {

Wording wording(const OpSummary& /*op*/, const Leak& /*leak*/) {
  return {.kind = "leak",
          .remedy =
              "Something keeps these tensors, or a result that was computed from them with gradients on. Store "
              ".item(), or evaluate under torch.no_grad()."};
}

std::string headline(const OpSummary& /*op*/, const Leak& /*leak*/, bool /*with_rank*/) {
  return "Memory grows from step to step";
}

std::string story(const OpSummary& op, const Leak& leak, StoryStyle /*style*/) {
  return fmt::format("Leak: {} more each step from step {} to {}, {} in {}, made by {}\n{}",
                     size_text(leak.bytes_per_step()), leak.first_step, leak.last_step, size_text(leak.bytes),
                     leak.tensors == 0 ? "a tensor that grows" : counted(leak.tensors, "tensor"),
                     op.name.empty() ? "no op" : printable(op.name), op.stack.empty() ? "" : source_text(op, "  "));
}

Wording wording(const OpSummary& /*op*/, const OutOfMemory& /*failure*/) { return {"out_of_memory"}; }

std::string headline(const OpSummary& /*op*/, const OutOfMemory& /*failure*/, bool /*with_rank*/) {
  return "The run ran out of memory";
}

std::string story(const OpSummary& op, const OutOfMemory& failure, StoryStyle /*style*/) {
  const std::string request =
      failure.requested_bytes ? fmt::format("It asked for {} with", size_text(*failure.requested_bytes)) : "With";
  return fmt::format("{}\n{} {} alive:\n", op.stack.empty() ? "" : source_text(op, "  "), request,
                     size_text(failure.alive_bytes));
}

}  // namespace opscope::words
