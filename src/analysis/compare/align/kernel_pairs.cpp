#include "analysis/compare/align/kernel_pairs.h"

#include <set>
#include <utility>

#include "analysis/compare/measure/difference.h"

namespace opscope {
namespace {

double error_between(const RunIndex& a, const OpInstance& in_a, const RunIndex& b, const OpInstance& in_b) {
  const auto result = [](const RunIndex& run, const OpInstance& instance) {
    return instance.op->outputs.size() == 1 ? run.trace().find_value(instance.op->outputs.front().value) : nullptr;
  };
  const Value* const one = result(a, in_a);
  const Value* const other = result(b, in_b);
  const auto difference =
      one != nullptr && other != nullptr ? measure_difference(a.trace(), *one, b.trace(), *other, 1) : std::nullopt;
  return difference && !difference->is_partial ? difference->error : kMostError;
}

// Autograd adds up one gradient after a kernel, and many after the ops that it replaces. Such a sum has no one partner.
bool is_one_of_several_sums(const RunIndex& run, std::uint32_t index) {
  constexpr std::int64_t kMostTried = 32;
  const auto all = run.instances();
  const Op& sum = *all[index].op;
  if (sum.phase != Phase::kBackward || !run.meaning(sum).is_sum()) return false;
  for (const std::int64_t direction : {-1, 1}) {
    std::int64_t at = index + direction;
    for (; at >= 0 && at < std::ssize(all) && std::abs(at - index) <= kMostTried; at += direction) {
      const OpInstance& other = all[static_cast<std::size_t>(at)];
      if (other.partner != kNoInstance) break;
      if (other.op->phase == sum.phase && run.meaning(*other.op).is_sum()) return true;
    }
  }
  return false;
}

// The code around a kernel: its node in backward, and its module in forward.
std::pair<NodeId, ModuleId> surroundings_of(const Op& op) { return {op.node, op.module}; }

}  // namespace

void mend_pairs_near_kernels(RunIndex& ours, RunIndex& theirs, const StepIndex& step) {
  std::set<std::pair<NodeId, ModuleId>> with_kernel;
  for (const OpInstance& own : ours.instances_of(step)) {
    if (own.partner == kNoInstance && !own.in_optimizer && is_kernel(ours.trace().kind(*own.op)))
      with_kernel.insert(surroundings_of(*own.op));
  }
  if (with_kernel.empty()) return;
  for (std::uint32_t index = step.first_instance; index < step.end_instance; ++index) {
    OpInstance& own = ours.instances()[index];
    if (own.partner == kNoInstance || own.in_optimizer) continue;
    OpInstance& partner = theirs.instances()[own.partner];
    if (is_one_of_several_sums(theirs, own.partner)) {
      own.partner = partner.partner = kNoInstance;
      continue;
    }
    // What a Function does beside its kernel has the name and size of some plain op only by chance.
    if (own.op->created_node != 0 || !with_kernel.contains(surroundings_of(*own.op))) continue;
    const bool is_in_function = own.op->node != 0 || partner.op->created_node != 0;
    const double error = is_in_function ? error_between(ours, own, theirs, partner) : 0;
    if (error > kUnrelated && error != kMostError) own.partner = partner.partner = kNoInstance;
  }
}

}  // namespace opscope
