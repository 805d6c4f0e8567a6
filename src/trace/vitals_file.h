// A process's vitals on disk. They have a file of their own, which stays small however long the job runs.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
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

  // The change survives the process's death as soon as this returns.
  void store(const VitalChange& change);

 private:
  void rewrite();

  std::filesystem::path folder_;
  Vitals vitals_;
  std::unique_ptr<BlockWriter> file_;
  std::uint64_t most_bytes_ = 0;
  Encoder encoder_;
};

// Empty if the folder has no such file. What follows a damaged block is left out.
Vitals read_vitals_file(const std::filesystem::path& process_folder);

// How the process ended, as its signal handler or its parent saw it.
struct ProcessExit {
  bool by_signal = false;
  int number = 0;  // of the signal, or the exit status
};

// Safe in a signal handler. Does nothing if it cannot write.
void write_exit_file(const char* path, ProcessExit exit) noexcept;
std::optional<ProcessExit> read_exit_file(const std::filesystem::path& process_folder);

std::filesystem::path exit_file_path(const std::filesystem::path& process_folder);
void remove_vitals_files(const std::filesystem::path& process_folder);

}  // namespace opscope
