#include <algorithm>

#include "analysis/laws/laws.h"

namespace opscope::laws {

void Verdicts::add(Level level, OpPlace place, BrokenLaw evidence) {
  std::vector<Finding>& all = level == Level::kFinding ? findings : suspicions;
  const auto alike = std::ranges::find_if(all, [&](const Finding& other) {
    return other.as<BrokenLaw>().breach == evidence.breach &&
           (is_same_line(other.op, place) || (other.op.stack.empty() && place.stack.empty()));
  });
  if (alike == all.end()) {
    all.push_back({{std::move(place)}, std::move(evidence)});
    return;
  }
  std::vector<std::string>& names = alike->as<BrokenLaw>().parameters;
  names.insert(names.end(), evidence.parameters.begin(), evidence.parameters.end());
}

bool Verdicts::has(Breach breach) const {
  const auto is_it = [&](const Finding& finding) { return finding.as<BrokenLaw>().breach == breach; };
  return std::ranges::any_of(findings, is_it) || std::ranges::any_of(suspicions, is_it);
}

}  // namespace opscope::laws
