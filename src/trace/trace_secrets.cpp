#include "trace/trace_secrets.h"

#include <algorithm>

#include "base/secrets.h"

namespace opscope {

void mask_secrets_in(Trace& trace) {
  const auto mask = [&](std::string_view& text, TextKind kind) {
    const std::string masked = mask_secrets(text, kind);
    if (masked == text) return;
    char* const kept = static_cast<char*>(trace.arena->allocate(masked.size(), 1));
    text = {kept, std::ranges::copy(masked, kept).out};
  };
  std::vector<TextKind> kinds(trace.texts.size(), TextKind::kName);
  for (const Frame& frame : trace.frames) kinds[frame.source] = TextKind::kCode;
  for (std::size_t id = 1; id < kinds.size(); ++id) mask(trace.texts[id].bytes, kinds[id]);
  for (auto& [key, value] : trace.properties) mask(value, TextKind::kName);
  for (BackwardFailure& failure : trace.backward_failures) mask(failure.message, TextKind::kProse);
  for (std::string& warning : trace.warnings) warning = mask_secrets(warning);
  if (trace.ending) mask(trace.ending->message, TextKind::kProse);
}

}  // namespace opscope
