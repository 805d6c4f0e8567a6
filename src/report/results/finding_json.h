#pragma once

#include "analysis/findings/finding.h"
#include "report/summary_json.h"

namespace opscope {

// Its kind, its place, its words, and then the keys of its kind.
Json json_of(const Finding& finding);

Json parameters_json(const std::vector<std::string>& names);
Json consequence_json(const Consequence& consequence);
Json contrasts_json(const std::vector<Contrast>& contrasts);
Json saved_pairs_json(const std::vector<SavedPair>& pairs);

}  // namespace opscope
