#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "record/symbols.h"
#include "trace/trace_writer.h"

namespace opscope {

// One entry of a parameter group, as the program has it.
struct GivenSetting {
  std::string name;
  std::uint32_t item = 0;
  std::variant<bool, std::int64_t, double, std::string> value;
  void* tensor = nullptr;  // holds the value instead, until that has been read
};

using GivenGroup = std::vector<GivenSetting>;

// Adds Optimizer, GroupSettings and OptimizerUpdate records. Not thread-safe.
class OptimizerLog {
 public:
  OptimizerLog(TraceWriter& writer, Symbols& symbols) : writer_(writer), symbols_(symbols) {}

  OptimizerId add_optimizer(std::string_view type, std::string_view torch_type, const GivenGroup& defaults);
  void add_update(OptimizerUpdate update, std::span<const GivenGroup> groups);
  // For an update that gets no record.
  void add_learning_rates(std::span<const std::optional<double>> rates) {
    learning_rates_.insert(learning_rates_.end(), rates.begin(), rates.end());
  }

  // Of each group of the updates since the last call.
  std::vector<std::optional<double>> take_learning_rates();

 private:
  std::vector<OptimizerSetting> encode(const GivenGroup& group);
  SettingsId store(std::vector<OptimizerSetting> settings);

  TraceWriter& writer_;
  Symbols& symbols_;
  std::map<std::vector<OptimizerSetting>, SettingsId> stored_;  // in the present step file, since others may be deleted
  std::uint64_t file_ = 0;
  std::map<OptimizerId, std::uint64_t> last_steps_;
  std::vector<std::optional<double>> learning_rates_;
  OptimizerId last_optimizer_ = 0;
  SettingsId last_settings_ = 0;
};

}  // namespace opscope
