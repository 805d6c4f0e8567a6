#include "api/runs.h"

#include <fmt/core.h>

#include "base/error.h"
#include "base/progress.h"
#include "import/dumps.h"
#include "trace/trace_reader.h"

namespace opscope {
namespace fs = std::filesystem;
namespace {

std::vector<RunPart> open_dump(const fs::path& path, bool is_file) {
  auto dumps = find_msprobe_dumps(path);
  if (dumps.empty()) dumps = find_paddle_logs(path);
  if (dumps.empty() && is_file) {
    throw Error(
        fmt::format("{} is a file, but neither a Paddle log with [PRECISION] lines nor msprobe's dump.json; "
                    "for a recording, give the folder that `opscope run` or opscope.record() wrote",
                    path.string()));
  }
  if (dumps.empty()) {
    throw Error(
        fmt::format("{} holds no recording: it has no rank-N folder, Paddle log or msprobe dump. A run leaves "
                    "none if no PyTorch op was recorded",
                    path.string()));
  }
  std::vector<RunPart> parts;
  parts.reserve(dumps.size());
  for (DumpPart& dump : dumps) parts.push_back({dump.rank, std::move(dump.name), std::move(dump.read)});
  return parts;
}

}  // namespace

std::vector<RunPart> open_run(const fs::path& recording) {
  std::error_code ignored;
  if (fs::is_regular_file(recording, ignored)) return open_dump(recording, true);
  const auto folders = list_process_folders(recording);
  if (folders.empty()) return open_dump(recording, false);
  std::vector<RunPart> parts;
  for (const ProcessFolder& folder : folders) {
    const std::string attempt = folder.attempt == 0 ? "" : fmt::format(".{}", folder.attempt);
    parts.push_back(
        {folder.rank, fmt::format("rank {}{}", folder.rank, attempt),
         [folder, place = fmt::format("process {} of {}", parts.size() + 1, folders.size())](StepRange steps) {
           note_progress("reading " + place);
           Trace trace = read_trace(folder, steps);
           note_progress(fmt::format("analysing {} ops of {}", trace.ops.size(), place));
           return trace;
         }});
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
