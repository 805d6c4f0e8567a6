#include "api/runs.h"

#include <fmt/core.h>

#include "base/error.h"
#include "trace/trace_reader.h"

namespace opscope {
namespace fs = std::filesystem;

std::vector<RunPart> open_run(const fs::path& recording) {
  std::error_code ignored;
  if (fs::is_regular_file(recording, ignored)) {
    throw Error(
        fmt::format("{} is a file; give the folder that `opscope run` or opscope.record() wrote", recording.string()));
  }
  const auto folders = list_process_folders(recording);
  if (folders.empty()) {
    throw Error(
        fmt::format("{} holds no recording: it has no rank-N folder. A run leaves none if no PyTorch op was recorded",
                    recording.string()));
  }
  std::vector<RunPart> parts;
  for (const ProcessFolder& folder : folders) {
    const std::string attempt = folder.attempt == 0 ? "" : fmt::format(".{}", folder.attempt);
    parts.push_back({folder.rank, fmt::format("rank {}{}", folder.rank, attempt),
                     [folder](StepRange steps) { return read_trace(folder, steps); }});
  }
  return parts;
}

std::uint64_t run_bytes(const fs::path& recording) {
  std::error_code error;
  if (!fs::is_directory(recording, error)) return 0;
  std::uint64_t total = 0;
  for (const ProcessFolder& folder : list_process_folders(recording)) {
    for (const StepFile& file : list_step_files(folder.path)) {
      const auto size = fs::file_size(file.path, error);
      if (!error) total += size;
    }
  }
  return total;
}

}  // namespace opscope
