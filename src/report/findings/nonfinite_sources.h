// The words for those causes of a NaN that tell what came before the op.
#pragma once

#include <string>
#include <string_view>

#include "analysis/findings/nonfinite.h"

namespace opscope::words {

struct CauseWords {
  std::string_view name;
  std::string explanation;
  std::string remedy;
};

CauseWords singular_gradient_words(const NonFiniteCause& cause);
CauseWords cancellation_words(const NonFiniteCause& cause);
CauseWords rounding_words(const NonFiniteCause& cause);
CauseWords spectrum_words(const NonFiniteCause& cause);
CauseWords zero_gradient_words(const NonFiniteCause& cause);
CauseWords uninitialized_words(const NonFiniteCause& cause);

}  // namespace opscope::words
