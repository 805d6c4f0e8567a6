#include "trace/folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <string_view>
#include <tuple>

#include "base/error.h"
#include "base/numbers.h"
#include "trace/vitals_file.h"

namespace opscope {
namespace fs = std::filesystem;
namespace {

// Removes `prefix` and the number after it from the front of text.
template <class Number>
bool take_field(std::string_view& text, std::string_view prefix, Number& number) {
  if (!text.starts_with(prefix)) return false;
  std::string_view rest = text.substr(prefix.size());
  const auto found = take_number<Number>(rest);
  if (!found) return false;
  number = *found;
  text = rest;
  return true;
}

fs::path process_folder_path(const fs::path& recording, std::uint32_t rank, std::uint32_t attempt) {
  return recording / (attempt == 0 ? fmt::format("rank-{}", rank) : fmt::format("rank-{}.{}", rank, attempt));
}

fs::directory_iterator entries(const fs::path& folder) {
  std::error_code error;
  fs::directory_iterator iterator(folder, error);
  if (error) throw system_failure("cannot open " + folder.string(), error.value());
  return iterator;
}

// An empty folder is that of a process which has only just begun, or has lost its files.
bool has_only_other_files(const fs::path& folder) {
  std::error_code ignored;
  if (fs::exists(index_path(folder), ignored)) return false;
  const fs::directory_iterator files(folder, ignored);
  return files != end(files) && std::none_of(begin(files), end(files), [&](const fs::directory_entry& file) {
           return as_step_file(file.path()) || file.path() == vitals_path(folder);
         });
}

}  // namespace

std::string ProcessFolder::name() const {
  return attempt == 0 ? fmt::format("rank {}", rank) : fmt::format("rank {}.{}", rank, attempt);
}

std::optional<ProcessFolder> as_process_folder(const fs::path& path) {
  const std::string name = path.filename().string();
  std::string_view rest = name;
  ProcessFolder folder{.path = path};
  if (!take_field(rest, "rank-", folder.rank)) return std::nullopt;
  take_field(rest, ".", folder.attempt);
  return rest.empty() ? std::optional(folder) : std::nullopt;
}

std::optional<StepFile> as_step_file(const fs::path& path) {
  const std::string name = path.filename().string();
  std::string_view rest = name;
  StepFile file{.path = path};
  if (!take_field(rest, "steps-", file.first_step)) return std::nullopt;
  take_field(rest, ".", file.part);
  return rest == ".ops" ? std::optional(file) : std::nullopt;
}

fs::path unrecorded_training_path(const fs::path& recording) { return recording / ".opscope-unrecorded"; }
fs::path index_path(const fs::path& process_folder) { return process_folder / "index.ops"; }
fs::path launch_path(const fs::path& process_folder) { return process_folder / "launch.txt"; }

fs::path step_file_path(const fs::path& process_folder, std::uint64_t first_step, std::uint64_t part) {
  return process_folder / fmt::format("steps-{:08}{}.ops", first_step, part == 0 ? "" : fmt::format(".{}", part));
}

ProcessFolder create_process_folder(const fs::path& recording, std::uint32_t rank) {
  std::error_code error;
  fs::create_directories(recording, error);
  if (error) throw system_failure("cannot create " + recording.string(), error.value());
  for (std::uint32_t attempt = 0;; ++attempt) {
    const auto path = process_folder_path(recording, rank, attempt);
    if (fs::create_directory(path, error)) return {rank, attempt, path};
    if (error) throw system_failure("cannot create " + path.string(), error.value());
  }
}

fs::path move_process_folder(const fs::path& folder, std::uint32_t rank) {
  for (std::uint32_t attempt = 0;; ++attempt) {
    fs::path path = process_folder_path(folder.parent_path(), rank, attempt);
    if (path == folder) return path;
    // Making it takes the name, on any file system, and an empty folder can be replaced.
    std::error_code error;
    if (!fs::create_directory(path, error) && !error) continue;
    if (!error) fs::rename(folder, path, error);
    if (error) throw system_failure("cannot create " + path.string(), error.value());
    return path;
  }
}

std::vector<ProcessFolder> list_process_folders(const fs::path& recording) {
  std::vector<ProcessFolder> folders;
  for (const auto& entry : entries(recording)) {
    if (entry.path() == index_path(recording)) {
      auto own = as_process_folder(fs::canonical(recording)).value_or(ProcessFolder{});
      own.path = recording;
      return {own};
    }
    const auto folder = as_process_folder(entry.path());
    if (folder && entry.is_directory() && !has_only_other_files(entry.path())) folders.push_back(*folder);
  }
  std::ranges::sort(folders, {}, [](const ProcessFolder& folder) { return std::tuple(folder.rank, folder.attempt); });
  return folders;
}

std::vector<StepFile> list_step_files(const fs::path& process_folder) {
  std::vector<StepFile> files;
  for (const auto& entry : entries(process_folder)) {
    if (const auto file = as_step_file(entry.path())) files.push_back(*file);
  }
  std::ranges::sort(files, {}, [](const StepFile& file) { return std::tuple(file.first_step, file.part); });
  return files;
}

std::span<const StepFile> files_of_steps(std::span<const StepFile> files, StepRange steps) {
  while (files.size() > 1 && files[1].first_step + (files[1].part == 0 ? 0 : 1) <= steps.first)
    files = files.subspan(1);
  while (!files.empty() && files.back().first_step >= steps.end) files = files.first(files.size() - 1);
  return files;
}

std::uint64_t size_on_disk(std::span<const StepFile> files) {
  std::uint64_t bytes = 0;
  std::error_code error;
  for (const StepFile& file : files) {
    if (const auto size = fs::file_size(file.path, error); !error) bytes += size;
  }
  return bytes;
}

}  // namespace opscope
