// What a step needs to be run again, as one safetensors file: DIR/rank-0/kept-00000417.safetensors
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file_descriptor.h"
#include "trace/records.h"
#include "trace/safetensors.h"

namespace opscope {

// How the job was started.
struct Invocation {
  std::vector<std::string> command;  // without its secrets; empty if none starts it again
  std::filesystem::path directory;
  bool is_masked = false;       // the command had secrets
  bool is_of_one_rank = false;  // a launcher has started the command, and others beside it
  std::uint32_t block = 0;      // which of the program's watched record() blocks it was, from 1; 0 under `opscope run`

  std::string encode() const;
  static Invocation decode(std::string_view text);  // throws Error
};

struct KeptStep {
  BadStep bad;
  Invocation invocation;
  std::uint64_t world_size = 1;
  // For this step and the one before: an early step that does the same work, and in whose place a replay runs it.
  std::map<std::uint64_t, std::uint64_t> twins;
  std::string contents;  // JSON, in which the package says what each tensor is
  std::vector<safetensors::Entry> tensors;
};

// The file appears whole or not at all, and only its owner can read it. Methods throw Error.
class KeptStepWriter {
 public:
  // Refuses to take more than half of the room that is left, since the job may want to save a checkpoint.
  KeptStepWriter(const std::filesystem::path& process_folder, const KeptStep& kept);
  KeptStepWriter(const KeptStepWriter&) = delete;
  KeptStepWriter& operator=(const KeptStepWriter&) = delete;
  ~KeptStepWriter();

  void append(std::string_view bytes);  // of the tensors, in their order
  void finish();

 private:
  void check(int error) const;

  std::filesystem::path path_;
  std::filesystem::path draft_;
  FileDescriptor file_;
};

// Throws Error.
KeptStep read_kept_step(const std::filesystem::path& file);

std::filesystem::path kept_step_path(const std::filesystem::path& process_folder, std::uint64_t step);
bool is_kept_step_name(const std::filesystem::path& file);  // or that of a draft
std::vector<std::filesystem::path> list_kept_steps(const std::filesystem::path& process_folder);

// Through it, a rank that has a bad step tells the others.
std::filesystem::path bad_step_board_path(const std::filesystem::path& recording);

}  // namespace opscope
