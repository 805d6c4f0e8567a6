#include "analysis/compare/blame/suspect.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/compare/measure/arguments.h"

namespace opscope {
namespace {

std::string argument_text(const OpSummary& op, std::string_view slot) {
  const auto found = std::ranges::find(op.scalars, slot, &ScalarSummary::slot);
  return found == op.scalars.end() ? "None" : found->items_text();
}

}  // namespace

std::string op_names_text(std::span<const std::string_view> names) {
  constexpr std::size_t kMostNames = 8;
  const auto shown = names.first(std::min(names.size(), kMostNames));
  return names.empty() ? "none" : fmt::format("{}{}", fmt::join(shown, ", "), names.size() > kMostNames ? ", ..." : "");
}

Finding make_finding(const RunIndex& reference, const RunIndex& candidate, const Suspect& suspect) {
  OpSummary op = summarize(candidate.trace(), *suspect.instance.op, suspect.instance.item);
  Divergence divergence{.cause = suspect.cause,
                        .error = suspect.error,
                        .expected = suspect.expected,
                        .contrasts = suspect.contrasts,
                        .consequences = suspect.consequences,
                        .consequence_count = suspect.consequence_count,
                        .token = suspect.token,
                        .name = suspect.name,
                        .number = suspect.number};
  if (suspect.cause == DivergenceCause::kArgument && suspect.instance.in_optimizer)
    divergence.cause = DivergenceCause::kOptimizerArgument;
  const OpMeaning& meaning = candidate.meaning(*suspect.instance.op);
  if (suspect.cause == DivergenceCause::kComputation && meaning.is_compiled())
    divergence.cause = DivergenceCause::kInCompiledCode;
  if (suspect.cause == DivergenceCause::kOtherInputs && meaning.role == OpRole::kBatchNorm)
    divergence.cause = DivergenceCause::kBatchStatistics;
  if (suspect.cause == DivergenceCause::kData) op.phase = Phase::kInput;
  if (suspect.reference_instance.op != nullptr) {
    const OpSummary& other = divergence.reference_op.emplace(
        summarize(reference.trace(), *suspect.reference_instance.op, suspect.reference_instance.item));
    if (other.name == op.name) {
      for (const auto& difference :
           differing_arguments(reference, suspect.reference_instance, candidate, suspect.instance, 1, 0)) {
        divergence.contrasts.push_back({"argument " + std::string(difference.slot),
                                        argument_text(other, difference.slot), argument_text(op, difference.slot)});
      }
    }
  }
  if (suspect.value != nullptr && suspect.reference_value != nullptr) {
    const Layout& a = reference.trace().layout(*suspect.reference_value);
    const Layout& b = candidate.trace().layout(*suspect.value);
    if (a.dtype != b.dtype)
      divergence.contrasts.push_back({"dtype", std::string(traits(a.dtype).name), std::string(traits(b.dtype).name)});
    if (suspect.cause == DivergenceCause::kLayout && !std::ranges::equal(a.strides, b.strides)) {
      divergence.contrasts.push_back(
          {"strides", fmt::to_string(fmt::join(a.strides, ", ")), fmt::to_string(fmt::join(b.strides, ", "))});
    }
  }
  drop_equal(divergence.contrasts);
  return {std::move(op), std::move(divergence)};
}

}  // namespace opscope
