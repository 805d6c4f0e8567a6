#include "api/memory.h"

#include <fmt/core.h>

#include "analysis/memory/memory.h"
#include "api/output_file.h"
#include "api/runs.h"
#include "base/error.h"
#include "report/results/memory_report.h"
#include "report/warning_text.h"

namespace opscope {

MemoryUse measure_memory(const std::filesystem::path& recording, StepRange steps) {
  MemoryUse whole;
  for (const RunPart& part : open_run(recording)) {
    MemoryUse use;
    try {
      use = analyze_memory(part.read({.steps = steps, .with_memory = true}), steps);
    } catch (const Error& error) {
      // One rank's loss must not hide what the others say.
      use.warnings = {reader_warning(error.what())};
    }
    for (DeviceMemory& device : use.devices) whole.devices.emplace_back(std::move(device)).process = part.name;
    merge_into(whole.warnings, use.warnings);
  }
  if (!whole.devices.empty()) return whole;
  throw Error(fmt::format("{} holds no allocation{}{}", recording.string(),
                          steps.is_everything() ? "" : " of steps " + steps.text(), first_reason(whole.warnings)));
}

void check_timeline_file(const std::filesystem::path& file) {
  if (!has_extension(file, ".json"))
    throw Error(fmt::format("a timeline is a .json file, and {} is not", file.string()));
  check_output_file(file);
}

void write_memory_timeline(const MemoryUse& use, const std::filesystem::path& file) {
  check_timeline_file(file);
  write_atomically(file, memory_timeline(use));
}

}  // namespace opscope
