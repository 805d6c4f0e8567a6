#include "analysis/compare/blame/kernel_blame.h"

#include <algorithm>

#include "analysis/compare/measure/difference.h"

namespace opscope {
namespace {

// The largest error among those of its results that have a counterpart on the other path.
std::optional<double> error_of_results(const RunIndex& reference, const UnpairedPath& theirs, const RunIndex& candidate,
                                       const OpInstance& kernel, double loss_scale) {
  std::vector<const Value*> results;
  std::vector<const Value*> others;
  std::optional<double> largest;
  candidate.outputs(kernel, results);
  for (const Value* result : results) {
    double least = kUnrelated;
    for (const OpInstance* instance : theirs.instances) {
      reference.outputs(*instance, others);
      for (const Value* other : others) {
        const auto difference = measure_difference(reference.trace(), *other, candidate.trace(), *result, loss_scale);
        if (difference && !difference->is_partial) least = std::min(least, difference->error);
      }
    }
    if (least < kUnrelated) largest = std::max(largest.value_or(0), least);
  }
  return largest;
}

}  // namespace

std::vector<const OpInstance*> suspect_kernels(const RunIndex& reference, const UnpairedPath& theirs,
                                               const RunIndex& candidate, const UnpairedPath& ours, double tolerance,
                                               double loss_scale) {
  std::vector<const OpInstance*> kernels = ours.instances;
  std::erase_if(kernels, [&](const OpInstance* one) { return candidate.meaning(*one->op).role != OpRole::kKernel; });
  std::ranges::sort(kernels);
  std::vector<const OpInstance*> suspects;
  for (const OpInstance* kernel : kernels) {
    // A backward kernel reads what the forward one has saved, whose other results have agreed by then.
    if (kernel->op->phase != kernels.back()->op->phase) continue;
    const auto error = error_of_results(reference, theirs, candidate, *kernel, loss_scale);
    if (error > tolerance) return {kernel};
    if (!error || kernel == kernels.back()) suspects.insert(suspects.begin(), kernel);
  }
  return suspects;
}

}  // namespace opscope
