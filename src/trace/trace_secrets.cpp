#include "trace/trace_secrets.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/secret_names.h"
#include "base/secrets.h"

namespace opscope {
namespace {

// The texts that ops were given under the names of secrets, with those names.
std::map<TextId, std::string_view> secret_arguments(const Trace& trace) {
  std::set<std::string_view> names;
  for (const OpType& type : trace.op_types) {
    for (const TextId slot : type.slots) names.insert(trace.text(slot));
  }
  std::erase_if(names, [](std::string_view name) { return classify_name(name) == SecretName::kNone; });
  std::map<TextId, std::string_view> found;
  for (const Op& op : names.empty() ? std::span<const Op>() : trace.ops) {
    for (const Scalar& scalar : op.scalars) {
      if (scalar.kind == ScalarKind::kText && scalar.bits != 0 && names.contains(trace.slot_name(op, scalar.slot)))
        found[static_cast<TextId>(scalar.bits)] = trace.slot_name(op, scalar.slot);
    }
  }
  return found;
}

void add_secret_settings(const Trace& trace, std::span<const OptimizerSetting> settings,
                         std::map<TextId, std::string_view>& found) {
  for (const OptimizerSetting& setting : settings) {
    if (setting.kind != ScalarKind::kText || setting.bits == 0) continue;
    const std::string_view name = trace.text(setting.name);
    if (classify_name(name) != SecretName::kNone) found[static_cast<TextId>(setting.bits)] = name;
  }
}

}  // namespace

void mask_secrets_in(Trace& trace) {
  const auto replace = [&](std::string_view& text, const std::string& masked) {
    if (masked == text) return;
    char* const kept = static_cast<char*>(trace.arena->allocate(masked.size(), 1));
    text = {kept, std::ranges::copy(masked, kept).out};
  };
  const auto mask = [&](std::string_view& text, TextKind kind) { replace(text, mask_secrets(text, kind)); };
  auto secrets = secret_arguments(trace);
  for (const Optimizer& optimizer : trace.optimizers) add_secret_settings(trace, optimizer.defaults, secrets);
  for (const GroupSettings& group : trace.group_settings) add_secret_settings(trace, group.settings, secrets);
  for (const auto& [id, name] : secrets) replace(trace.texts[id].bytes, mask_named_value(name, trace.text(id)));
  std::vector<TextKind> kinds(trace.texts.size(), TextKind::kName);
  for (const Frame& frame : trace.frames) kinds[frame.source] = TextKind::kCode;
  for (std::size_t id = 1; id < kinds.size(); ++id) mask(trace.texts[id].bytes, kinds[id]);
  for (auto& [key, value] : trace.properties) mask(value, TextKind::kName);
  for (BackwardFailure& failure : trace.backward_failures) mask(failure.message, TextKind::kProse);
  for (std::string& warning : trace.warnings) warning = mask_secrets(warning);
  if (trace.ending) mask(trace.ending->message, TextKind::kProse);
}

}  // namespace opscope
