// What each kind of finding supplies to wording.h.
#pragma once

#include <string>

#include "report/findings/wording.h"

namespace opscope::words {

Wording wording(const OpSummary& op, const HarmfulNonFinite& harm);
std::string headline(const OpSummary& op, const HarmfulNonFinite& harm, bool with_rank);
std::string story(const OpSummary& op, const HarmfulNonFinite& harm, StoryStyle style);

Wording wording(const OpSummary& op, const MissedCollective& missed);
std::string headline(const OpSummary& op, const MissedCollective& missed, bool with_rank);
std::string story(const OpSummary& op, const MissedCollective& missed, StoryStyle style);

Wording wording(const OpSummary& op, const Crash& crash);
std::string headline(const OpSummary& op, const Crash& crash, bool with_rank);
std::string story(const OpSummary& op, const Crash& crash, StoryStyle style);

Wording wording(const OpSummary& op, const BackwardError& error);
std::string headline(const OpSummary& op, const BackwardError& error, bool with_rank);
std::string story(const OpSummary& op, const BackwardError& error, StoryStyle style);

Wording wording(const OpSummary& op, const NoGradient& starved);
std::string headline(const OpSummary& op, const NoGradient& starved, bool with_rank);
std::string story(const OpSummary& op, const NoGradient& starved, StoryStyle style);

Wording wording(const OpSummary& op, const BrokenLaw& law);
std::string headline(const OpSummary& op, const BrokenLaw& law, bool with_rank);
std::string story(const OpSummary& op, const BrokenLaw& law, StoryStyle style);

Wording wording(const OpSummary& op, const Divergence& divergence);
std::string headline(const OpSummary& op, const Divergence& divergence, bool with_rank);
std::string story(const OpSummary& op, const Divergence& divergence, StoryStyle style);

Wording wording(const OpSummary& op, const Leak& leak);
std::string headline(const OpSummary& op, const Leak& leak, bool with_rank);
std::string story(const OpSummary& op, const Leak& leak, StoryStyle style);

Wording wording(const OpSummary& op, const OutOfMemory& failure);
std::string headline(const OpSummary& op, const OutOfMemory& failure, bool with_rank);
std::string story(const OpSummary& op, const OutOfMemory& failure, StoryStyle style);

// " on rank 2"; empty for the only process of a run.
std::string on_rank(const OpPlace& place, bool with_rank);

// "--steps 3:6", which records step 5 and the two before it.
std::string steps_up_to(std::uint64_t step);

// The paragraphs "Cause:" and, if there is one, "Remedy:".
std::string cause_and_remedy(const Wording& wording);

}  // namespace opscope::words
