#pragma once

#include <vector>

#include "analysis/compare/comparison.h"
#include "analysis/compare/run_index.h"

namespace opscope {

inline constexpr std::size_t kMostConsequences = 4;

// A place where an error arose. It becomes a finding if the error reaches something that matters.
struct Suspect {
  DivergenceCause cause = DivergenceCause::kComputation;
  OpInstance instance;  // the candidate's; it may be a view op
  OpInstance reference_instance;
  double error = 0;
  double expected = 0;
  const Value* reference_value = nullptr;  // where it was measured
  const Value* value = nullptr;
  std::vector<Contrast> contrasts;
  std::optional<TokenPlace> token;
  std::string name;  // these two as in a Divergence
  double number = 0;
  bool is_setting = false;               // a differing number, which counts even where rounding hides its effect
  bool counts_at_module_output = false;  // so clear that it need not show above the noise further on
  bool is_confirmed = false;
  std::vector<Consequence> consequences;
  std::uint64_t consequence_count = 0;

  void add_consequence(Consequence consequence) {
    if (++consequence_count <= kMostConsequences) consequences.push_back(std::move(consequence));
  }
};

// "mul, add", cut short if there are many.
std::string op_names_text(std::span<const std::string_view> names);

// With its evidence.
Finding make_finding(const RunIndex& reference, const RunIndex& candidate, const Suspect& suspect);

}  // namespace opscope
