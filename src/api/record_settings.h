#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/selection.h"
#include "trace/retention.h"

namespace opscope {

// What the user asked to have recorded.
struct RecordSettings {
  std::filesystem::path folder;
  Selection selection;
  bool stop_on_nan = false;
  std::uint64_t max_bytes = kDefaultMaxBytes;
};

// How `opscope run` hands the settings to the processes below it.
std::string to_json(const RecordSettings& settings);
RecordSettings record_settings_from_json(std::string_view text);

}  // namespace opscope
