// What one quick pass tells of all steps of a process, so that an analysis can read only those that it needs.
// docs/large.md gives the rules.
#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "trace/file_survey.h"
#include "trace/run_part.h"

namespace opscope {

// The size up to which a process's steps are read whole: OPSCOPE_READ_LIMIT, or 128 MiB. Throws Error.
std::uint64_t read_limit();

// The limit for each of several processes, whose steps take these sizes. If they exceed it together, they share it.
std::uint64_t shared_read_limit(std::span<const std::uint64_t> sizes);
std::uint64_t shared_read_limit(std::span<const RunPart> parts, StepRange steps = {});

// Of the files that hold these steps; 0 for a dump, or if the folder cannot be read.
std::uint64_t size_of_steps(const std::filesystem::path& process_folder, StepRange steps);

// One for each core, as far as the memory allows. A dump is read whole whatever its size, and so alone.
std::size_t processes_at_once(std::span<const RunPart> parts);

class Survey {
 public:
  // Surveys nothing yet. `limit` sets the size of stretches and of windows.
  Survey(ProcessFolder folder, std::uint64_t limit) : folder_(std::move(folder)), limit_(limit) {}

  // Takes in what is new in the files that hold these steps, and forgets the other files. Throws Error.
  void update(StepRange steps);

  const ProcessFolder& folder() const { return folder_; }
  const Trace& index() const { return index_; }  // a trace without steps
  std::uint64_t limit() const { return limit_; }
  std::uint64_t window_bytes() const { return limit_ / 8; }
  const std::vector<Stretch>& stretches() const { return stretches_; }
  const LooseRecords& latest_collectives() const { return collectives_; }

  // Whether no file is damaged, and no op is missing that --max-size does not account for.
  bool is_sound() const { return is_sound_; }

  // Of the steps that were asked for.
  std::uint64_t op_count() const;
  std::uint64_t ended_step_count() const;

  // These give indices of stretches. The pair is the first that has one of the steps, and the one after the last.
  std::pair<std::size_t, std::size_t> stretches_of(StepRange steps) const;
  std::optional<std::size_t> stretch_of(IdRange Stretch::* ids, std::uint64_t id) const;
  std::optional<std::size_t> first_with(Sign sign) const;
  std::optional<std::size_t> last_with(Sign sign, std::uint16_t without = 0) const;

 private:
  void join_files();
  bool has_all_ops(std::optional<std::uint64_t> ended_step) const;

  ProcessFolder folder_;
  std::uint64_t limit_;
  StepRange steps_;
  Trace index_;
  std::vector<FileSurvey> files_;
  std::vector<Stretch> stretches_;
  LooseRecords collectives_;
  bool is_sound_ = true;
};

// Nothing if these steps are better read whole: those of a dump, a dry run or a small recording. Also if the recording
// is not sound, since the reader then tells what is lost. Throws Error.
std::optional<Survey> survey_if_large(const RunPart& part, StepRange steps = {}, std::uint64_t limit = read_limit());

}  // namespace opscope
