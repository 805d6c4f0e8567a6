#include "record/optimizer_log.h"

#include <algorithm>
#include <utility>

namespace opscope {
namespace {

std::optional<double> learning_rate_of(const GivenGroup& group) {
  const auto rate = std::ranges::find(group, "lr", &GivenSetting::name);
  if (rate == group.end() || rate->tensor != nullptr) return std::nullopt;
  if (const auto* whole = std::get_if<std::int64_t>(&rate->value)) return static_cast<double>(*whole);
  const auto* const real = std::get_if<double>(&rate->value);
  return real != nullptr ? std::optional(*real) : std::nullopt;
}

}  // namespace

OptimizerId OptimizerLog::add_optimizer(std::string_view type, std::string_view torch_type,
                                        const GivenGroup& defaults) {
  const auto settings = encode(defaults);
  writer_.add(Optimizer{++last_optimizer_, symbols_.text(type), symbols_.text(torch_type), settings});
  return last_optimizer_;
}

void OptimizerLog::add_update(OptimizerUpdate update, std::span<const GivenGroup> groups) {
  // A step that calls its base class's is reported twice.
  const auto [last, is_first] = last_steps_.try_emplace(update.optimizer, update.step);
  if (!is_first && std::exchange(last->second, update.step) == update.step) return;
  if (std::exchange(file_, writer_.closed_files()) != writer_.closed_files()) stored_.clear();
  std::vector<SettingsId> ids;
  ids.reserve(groups.size());
  for (const GivenGroup& group : groups) {
    ids.push_back(store(encode(group)));
    learning_rates_.push_back(learning_rate_of(group));
  }
  update.groups = ids;
  writer_.add(update);
}

std::vector<std::optional<double>> OptimizerLog::take_learning_rates() { return std::exchange(learning_rates_, {}); }

std::vector<OptimizerSetting> OptimizerLog::encode(const GivenGroup& group) {
  std::vector<OptimizerSetting> settings;
  for (const auto& [name, item, value, tensor] : group) {
    if (tensor != nullptr) continue;
    const TextId id = symbols_.text(name);
    if (const auto* text = std::get_if<std::string>(&value)) {
      settings.push_back({id, item, ScalarKind::kText, symbols_.text(mask_named_value(name, *text))});
    } else if (const auto* real = std::get_if<double>(&value)) {
      settings.push_back({id, item, ScalarKind::kReal, std::bit_cast<std::int64_t>(*real)});
    } else if (const auto* flag = std::get_if<bool>(&value)) {
      settings.push_back({id, item, ScalarKind::kBool, *flag ? 1 : 0});
    } else {
      settings.push_back({id, item, ScalarKind::kInteger, std::get<std::int64_t>(value)});
    }
  }
  return settings;
}

SettingsId OptimizerLog::store(std::vector<OptimizerSetting> settings) {
  const auto [entry, is_new] = stored_.try_emplace(std::move(settings), last_settings_ + 1);
  if (is_new) writer_.add(GroupSettings{++last_settings_, entry->first});
  return entry->second;
}

}  // namespace opscope
