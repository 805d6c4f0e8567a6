// What results need of broken laws, beyond wording.h.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "report/findings/wording.h"

namespace opscope {

// The kinds that a user may say are meant, as JSON names them.
std::span<const std::string_view> ignorable_kinds();

struct LawName {
  std::string_view key;    // in JSON
  std::string_view topic;  // in the list of what was checked
};

LawName name_of(Law law);

// What the evidence's related line is: "The update is at".
std::string_view related_label(Breach breach);

namespace words {

// All that is said of one breach.
struct LawText {
  std::string_view kind;
  std::string_view cause;
  std::string headline;  // without the step and the rank
  std::string explanation;
  std::string remedy;
};

LawText text_of_breach(const OpSummary& op, const BrokenLaw& law);
LawText text_of_spike(const OpSummary& op, const BrokenLaw& law, const Spike& spike);

}  // namespace words
}  // namespace opscope
