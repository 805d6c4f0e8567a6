#include "api/destination.h"

#include <fmt/core.h>
#include <unistd.h>

#include <charconv>
#include <cstdlib>

#include "base/error.h"
#include "trace/folder.h"
#include "trace/saved_tensors.h"
#include "trace/summary_file.h"
#include "trace/vitals_file.h"

namespace opscope {
namespace fs = std::filesystem;
namespace {

std::optional<std::uint32_t> number_from_environment(const char* name) {
  const char* const found = std::getenv(name);
  const std::string_view text = found == nullptr ? "" : found;
  std::uint32_t number = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && stop == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

// Whatever else the user has put there stays.
void delete_trace(const fs::path& process_folder) {
  for (const StepFile& file : list_step_files(process_folder)) fs::remove(file.path);
  delete_saved_tensors(process_folder);
  remove_vitals_files(process_folder);
  fs::remove(summary_path(process_folder));
  fs::remove(index_path(process_folder));
  std::error_code ignored;
  fs::remove(process_folder, ignored);
}

}  // namespace

std::optional<std::uint32_t> rank_from_environment() {
  for (const char* name : {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK"}) {
    if (const auto rank = number_from_environment(name)) return rank;
  }
  // A batch script has a SLURM_PROCID too, but no step.
  return number_from_environment("SLURM_STEP_ID") ? number_from_environment("SLURM_PROCID") : std::nullopt;
}

fs::path prepare_destination(const fs::path& recording, bool overwrite, std::string_view overwrite_option) {
  if (recording.empty()) throw Error("the folder for the recording has an empty name");
  std::error_code error;
  fs::create_directories(recording, error);
  if (error) throw system_failure("cannot create " + recording.string(), error.value());
  if (::access(recording.c_str(), W_OK) != 0) throw system_failure("cannot write in " + recording.string(), errno);
  if (fs::exists(index_path(recording))) {
    throw Error(fmt::format("{} is one rank's part of a recording; choose another folder", recording.string()));
  }

  const bool is_restart = number_from_environment("TORCHELASTIC_RESTART_COUNT").value_or(0) > 0;
  const auto rank = rank_from_environment();
  for (const ProcessFolder& folder : list_process_folders(recording)) {
    if (is_restart || folder.rank != rank.value_or(folder.rank)) continue;
    if (!overwrite) {
      throw Error(fmt::format("{} already holds a recording; choose another folder, or replace it with {}",
                              recording.string(), overwrite_option));
    }
    delete_trace(folder.path);
  }
  return fs::absolute(recording);
}

}  // namespace opscope
