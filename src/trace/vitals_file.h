// A process's vitals on disk. They have a file of their own, which stays small however long the job runs.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "trace/block_writer.h"
#include "trace/encoder.h"
#include "trace/records.h"

namespace opscope {

using Vitals = std::map<std::string, std::string, std::less<>>;

// Appends each change, and now and then replaces the file by one with only the present values. Throws Error.
class VitalsWriter {
 public:
  explicit VitalsWriter(std::filesystem::path process_folder);

  // The change survives the process's death as soon as this returns. Its secrets are masked.
  void store(const VitalChange& change);

  // Only after the index is sealed, so that a reader can tell an index that is cut short from one still being written.
  void seal();

  std::uint64_t size() const { return file_->size(); }
  void note_moved_to(std::filesystem::path process_folder);

 private:
  void rewrite();

  std::filesystem::path folder_;
  Vitals vitals_;                                  // unmasked, since the end of a secret may be appended later
  std::set<std::string, std::less<>> plain_keys_;  // known to name no secret; some are set in every step
  std::unique_ptr<BlockWriter> file_;
  std::uint64_t most_bytes_ = 0;
  Encoder encoder_;
};

struct VitalsFile {
  Vitals vitals;
  std::string damage;  // a warning, if the vitals are only those of some earlier moment
};

// Empty if the folder has no such file.
VitalsFile read_vitals_file(const std::filesystem::path& process_folder);

// False if they cannot be read.
bool vitals_are_sealed(const std::filesystem::path& process_folder);

// How the process ended, as its signal handler or its parent saw it.
struct ProcessExit {
  bool by_signal = false;
  int number = 0;  // of the signal, or the exit status
};

// Safe in a signal handler. Does nothing if it cannot write.
void write_exit_file(const char* path, ProcessExit exit) noexcept;

// Nothing if the file is absent or damaged.
std::optional<ProcessExit> read_exit_file(const std::filesystem::path& process_folder);

std::filesystem::path vitals_path(const std::filesystem::path& process_folder);
std::filesystem::path exit_file_path(const std::filesystem::path& process_folder);
std::filesystem::path vitals_draft_path(const std::filesystem::path& process_folder);

}  // namespace opscope
