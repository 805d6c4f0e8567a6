#include "trace/trace_writer.h"

#include <utility>

#include "base/error.h"
#include "base/sizes.h"
#include "trace/folder.h"
#include "trace/record_file.h"

namespace opscope {

std::string TraceWriter::add_text(TextId id, std::string_view text, TextKind kind) {
  std::string masked = mask_secrets(text, kind);
  put(Text{id, masked});
  return masked;
}

void TraceWriter::note_moved_to(const std::filesystem::path& folder) {
  folder_ = folder;
  if (index_) index_->note_moved_to(index_path(folder));
  if (steps_) steps_->note_moved_to(folder / steps_->path().filename());
  if (summary_file_) summary_file_->note_moved_to(folder);
}

void TraceWriter::commit() {
  if (make_folder_) {
    if (step_records_.bytes().empty() && !wants_folder_) return;
    folder_ = std::exchange(make_folder_, nullptr)();
    index_.emplace(index_path(folder_), options_.method);
  }
  if (!index_) return;
  // The index goes first, so that no stored op refers to a name that a kill has lost.
  commit_index();
  commit_steps();
  if (!summaries_.empty()) commit_summaries();
  if (steps_ && steps_->size() >= retention_.largest_file_bytes() + row_bytes_) {
    ++part_;
    start_next_file();
  }
}

void TraceWriter::begin_step(std::uint64_t step) {
  if (index_) guard_mapped_windows();
  commit();
  step_ = step;
  part_ = 0;
  if (file_is_full()) start_next_file();
}

void TraceWriter::start_next_file() {
  if (!steps_) return;
  const auto path = steps_->path();
  const auto bytes = steps_->size();
  close_step_file();
  ++closed_files_;
  row_bytes_ = 0;
  if (retention_.add(path, bytes) && !std::exchange(has_dropped_steps_, true)) {
    add(Property{"dropped_steps", size_text(options_.max_bytes)});
  }
}

void TraceWriter::note_final_length(const std::filesystem::path& file, std::uint64_t bytes) {
  add(Property{length_property(file), std::to_string(bytes)});
}

void TraceWriter::finish(const Ending& ending) {
  try {
    commit();
    close_step_file();
  } catch (const Error& error) {
    steps_.reset();
    if (ending.outcome != Outcome::kRecorderFailed) add(Notice{error.what()});
  }
  if (summary_file_) note_final_length(summary_path(folder_), summary_file_->size());
  add(ending);
  add(Seal{});
  commit_index();
  index_.reset();
  summary_file_.reset();
}

void TraceWriter::commit_summaries() {
  if (!summary_file_) summary_file_.emplace(folder_, summary_bytes());
  for (const StepSummary& summary : std::exchange(summaries_, {})) summary_file_->add(summary);
}

void TraceWriter::commit_index() {
  if (index_) index_->append(index_records_.bytes());
  index_records_.clear();
}

void TraceWriter::commit_steps() {
  if (step_records_.bytes().empty()) return;
  if (!steps_) steps_.emplace(step_file_path(folder_, step_, part_), options_.method);
  steps_->append(step_records_.bytes());
  step_records_.clear();
}

void TraceWriter::close_step_file() {
  if (!steps_) return;
  step_records_.put_record(Seal{});
  commit_steps();
  steps_.reset();
}

}  // namespace opscope
