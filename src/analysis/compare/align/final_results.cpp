#include "analysis/compare/align/final_results.h"

#include <algorithm>
#include <ranges>

#include "analysis/compare/measure/cancellation.h"
#include "analysis/compare/measure/difference.h"

namespace opscope {
namespace {

// The last sum or mean of all elements, or else the last tensor. Printing takes extremes, which may be mostly rounding.
const Activation* final_result(const Activations& run) {
  const Activation* tensor = nullptr;
  for (const Activation& one : run.all() | std::views::reverse) {
    if (one.instance == nullptr || !is_floating(run.trace().layout(*one.value).dtype)) continue;
    if (one.op->module != 0) break;
    const OpMeaning& meaning = run.trace().meaning(*one.op);
    if (one.parents.empty() || one.op->outputs.front().value != one.value->id) continue;
    if (run.trace().element_count(*one.value) == 1) {
      if (meaning.has(kCancels)) return &one;
    } else if (tensor == nullptr && !meaning.keeps_values()) {
      tensor = &one;
    }
  }
  return tensor;
}

double share_left(const Activations& run, const Activation& result) {
  return share_of_terms(run.run(), result.value) * (run.trace().element_count(*result.value) == 1
                                                        ? share_of_terms(run.run(), run[result.parents.front()].value)
                                                        : 1);
}

}  // namespace

std::optional<std::pair<ActivationId, Anchor>> pair_final_results(const Activations& reference,
                                                                  const Activations& candidate,
                                                                  const TokenCounts& tokens) {
  const Activation* const theirs = final_result(reference);
  const Activation* const ours = final_result(candidate);
  if (theirs == nullptr || ours == nullptr || reference.trains() || candidate.trains()) return std::nullopt;
  const bool is_same_site = reference.sites()[theirs->site].key == candidate.sites()[ours->site].key;
  const bool reads_other_tokens = tokens.only_in_reference != 0 || tokens.only_in_candidate != 0;
  if (reads_other_tokens && (!is_same_site || !tokens.is_one_within_other())) return std::nullopt;
  const auto input_count = [](const Activations& run, const Activation& result) {
    return run.trace().element_count(*run[result.parents.front()].value);
  };
  const bool is_like = reference.trace().meaning(*theirs->op).name == candidate.trace().meaning(*ours->op).name &&
                       input_count(reference, *theirs) == input_count(candidate, *ours) &&
                       std::ranges::equal(reference.trace().layout(*theirs->value).shape,
                                          candidate.trace().layout(*ours->value).shape) &&
                       reference.sites()[theirs->site].members.size() == 1 &&
                       candidate.sites()[ours->site].members.size() == 1;
  // A tensor may hold the rows of padding, or its tokens in another order.
  const bool is_number = candidate.trace().element_count(*ours->value) == 1;
  if (!is_like || (!is_number && (tokens.padding != 0 || ours->rows_per_token != 0))) return std::nullopt;
  auto difference = measure_difference(reference.trace(), *theirs->value, candidate.trace(), *ours->value, 1);
  if (!difference || difference->is_partial) return std::nullopt;
  const double share = std::min(share_left(reference, *theirs), share_left(candidate, *ours));
  const double error = is_number ? difference->error : difference->shift;
  return std::pair(candidate.id_of(*ours),
                   Anchor{.partner = theirs, .error = error * share, .is_certain = true, .is_end = true});
}

}  // namespace opscope
