#include "api/memory.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "analysis/memory/memory.h"
#include "api/output_file.h"
#include "api/runs.h"
#include "base/error.h"
#include "base/parallel.h"
#include "report/results/memory_report.h"
#include "report/warning_text.h"
#include "trace/survey.h"

namespace opscope {

namespace {

MemoryUse memory_of_process(const RunPart& part, StepRange steps, std::uint64_t limit) {
  try {
    const auto survey = survey_if_large(part, steps, limit);
    MemoryUse use = survey ? analyze_memory(*survey, steps)
                           : analyze_memory(part.read({.steps = steps, .with_memory = true}), steps);
    for (DeviceMemory& device : use.devices) device.process = part.name;
    return use;
  } catch (const Error& error) {
    // One rank's loss must not hide what the others say.
    return {.warnings = {reader_warning(error.what())}};
  }
}

}  // namespace

MemoryUse measure_memory(const std::filesystem::path& recording, StepRange steps) {
  refuse_watched(recording);
  MemoryUse whole;
  const std::vector<RunPart> parts = open_run(recording);
  const std::uint64_t limit = shared_read_limit(parts, steps);
  map_in_order<MemoryUse>(
      parts.size(), processes_at_once(parts), [&](std::size_t i) { return memory_of_process(parts[i], steps, limit); },
      [&](MemoryUse use) {
        std::ranges::move(use.devices, std::back_inserter(whole.devices));
        merge_into(whole.warnings, use.warnings);
      });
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
