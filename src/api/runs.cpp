#include "api/runs.h"

#include <fmt/core.h>

#include "base/error.h"
#include "base/progress.h"
#include "import/dumps.h"
#include "trace/record_file.h"
#include "trace/trace_reader.h"

namespace opscope {
namespace fs = std::filesystem;
namespace {

// The user may have named the folder that holds their runs.
std::string hint_at_inner_recording(const fs::path& folder) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    if (fs::exists(index_path(entry.path() / "rank-0"), ignored)) return "Did you mean " + entry.path().string() + "?";
  }
  return "A run leaves none if no PyTorch op was recorded";
}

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
    throw Error(fmt::format("{} holds no recording: it has no rank-N folder, Paddle log or msprobe dump. {}",
                            path.string(), hint_at_inner_recording(path)));
  }
  return dumps;
}

}  // namespace

std::vector<RunPart> open_run(const fs::path& recording) {
  std::error_code ignored;
  if (fs::is_regular_file(recording, ignored)) return open_dump(recording, true);
  const auto folders = list_process_folders(recording);
  if (folders.empty()) return open_dump(recording, false);
  return parts_of(folders);
}

std::vector<RunPart> parts_of(std::span<const ProcessFolder> folders) {
  std::vector<RunPart> parts;
  parts.reserve(folders.size());
  for (const ProcessFolder& folder : folders) {
    parts.push_back(
        {folder.rank, folder.name(),
         [folder, place = fmt::format("process {} of {}", parts.size() + 1, folders.size())](ReadScope scope) {
           note_progress("reading " + place);
           Trace trace = read_trace(folder, scope);
           note_progress(fmt::format("analysing {} ops of {}", trace.ops.size(), place));
           return trace;
         },
         folder.path});
  }
  return parts;
}

std::string note_on_watching(const fs::path& recording) {
  if (std::error_code ignored; !fs::is_directory(recording, ignored)) return "";
  const auto folders = list_process_folders(recording);
  if (folders.empty() || opening_property(folders.front().path, "watched").empty()) return "";
  return recording.string() +
         " was only watched, so it has no ops. `opscope replay` records a step that was kept, and `opscope show "
         "--summary` lists all steps";
}

void refuse_watched(const fs::path& recording) {
  if (const std::string note = note_on_watching(recording); !note.empty()) throw Error(note);
}

std::uint64_t run_bytes(const fs::path& recording) {
  std::error_code error;
  if (!fs::is_directory(recording, error)) return 0;
  std::uint64_t total = 0;
  for (const ProcessFolder& folder : list_process_folders(recording))
    total += size_on_disk(list_step_files(folder.path));
  return total;
}

}  // namespace opscope
