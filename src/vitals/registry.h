// What the rest of opscope needs of the registry, beyond opscope/vitals.h. A key is "Name.attribute".
#pragma once

#include <functional>
#include <string_view>

namespace opscope {

// Turns vitals on for a recording, and forgets the built-in ones of an earlier recording.
void begin_recording_vitals();
void end_recording_vitals();

void set_built_in_vital(std::string_view key, std::string_view value);

// Is told every vital that there is, and then each change, one call at a time. If it throws, the user is warned and it
// is not called again. An empty function removes it.
using VitalsListener = std::function<void(std::string_view key, std::string_view text, bool appends)>;
void listen_to_vitals(VitalsListener listener);

}  // namespace opscope
