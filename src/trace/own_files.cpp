#include "trace/own_files.h"

#include <unistd.h>

#include <algorithm>

#include "trace/kept_step.h"
#include "trace/saved_tensors.h"
#include "trace/summary_file.h"
#include "trace/vitals_file.h"

namespace opscope {
namespace fs = std::filesystem;
namespace {

bool is_trace_file(const fs::path& file) {
  const fs::path folder = file.parent_path();
  const auto step_file = as_step_file(file);
  return (step_file && file == step_file_path(folder, step_file->first_step, step_file->part)) ||
         file == index_path(folder) || file == summary_path(folder) || file == vitals_path(folder) ||
         file == vitals_draft_path(folder);
}

bool is_own_file(const fs::path& file) {
  return is_trace_file(file) || file == exit_file_path(file.parent_path()) || file == launch_path(file.parent_path()) ||
         is_kept_step_name(file);
}

std::vector<fs::path> files_in(const fs::path& folder) {
  std::error_code ignored;
  const fs::directory_iterator entries(folder, ignored);
  return {begin(entries), end(entries)};
}

// The program may have a folder of that name for its checkpoints.
bool is_own_process_folder(const fs::path& folder) {
  std::error_code ignored;
  return as_process_folder(folder) && !fs::is_symlink(folder, ignored) && !fs::is_regular_file(folder, ignored) &&
         (fs::exists(launch_path(folder), ignored) || files_in(folder).empty());
}

}  // namespace

bool holds_trace_files(const fs::path& process_folder) {
  return std::ranges::any_of(files_in(process_folder), is_trace_file);
}

void delete_trace(const fs::path& process_folder) {
  // What it points to is part of another recording.
  if (fs::is_symlink(process_folder)) {
    fs::remove(process_folder);
    return;
  }
  delete_saved_tensors(process_folder);
  for (const fs::path& file : files_in(process_folder)) {
    if (is_own_file(file)) fs::remove(file);
  }
  ::rmdir(process_folder.c_str());
}

bool belongs_to_recording(const fs::path& recording, const fs::path& path) {
  const fs::path folder = path.parent_path();
  if (folder == recording) return is_own_process_folder(path);
  if (folder.parent_path() == recording)
    return (is_own_file(path) || path == tensor_folder(folder)) && is_own_process_folder(folder);
  return folder == tensor_folder(folder.parent_path()) && is_saved_tensors_name(path) &&
         belongs_to_recording(recording, folder);
}

}  // namespace opscope
