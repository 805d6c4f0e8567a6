// The words for a finding of any kind.
#pragma once

#include <string>
#include <string_view>

#include "analysis/findings/finding.h"

namespace opscope {

// Not yet printable: it may quote names and messages as they are.
struct Wording {
  std::string_view kind;   // as in JSON
  std::string_view cause;  // likewise; empty where the kind says it all
  std::string explanation;
  std::string remedy;
};

enum class Detail : std::uint8_t { kScreenful, kEverything };

struct StoryStyle {
  bool with_rank = false;  // also if that is 0
  Detail detail = Detail::kScreenful;
};

Wording wording_of(const Finding& finding);

// Null if they are not known.
const Samples* samples_of(const Finding& finding);

// "Row 3 of a batch of 16, which is index 1371 of the dataset (Images)."
std::string samples_sentence(const Samples& samples);
std::string samples_text(const Samples& samples);  // as a labelled paragraph

// One line, without its newline.
std::string headline(const Finding& finding, bool with_rank);

// All that the text of its command says of it.
std::string story(const Finding& finding, StoryStyle style = {});

}  // namespace opscope
