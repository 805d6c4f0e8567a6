#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>

#include "base/secrets.h"
#include "trace/block_writer.h"
#include "trace/encoder.h"
#include "trace/leaps.h"
#include "trace/records.h"
#include "trace/retention.h"
#include "trace/summary_file.h"

namespace opscope {

struct WriterOptions {
  std::uint64_t max_bytes = kDefaultMaxBytes;
  WriteMethod method = WriteMethod::kMapped;
};

// Creates an empty folder and returns its path.
using FolderMaker = std::function<std::filesystem::path()>;

// Writes one process's trace, with the secrets in its text masked. Not thread-safe. Throws Error when it cannot write.
class TraceWriter {
 public:
  // The folder is made for the first step record, so a process that runs no op, such as a launcher, leaves nothing.
  explicit TraceWriter(FolderMaker make_folder, WriterOptions options = {})
      : make_folder_(std::move(make_folder)), options_(options), retention_(options.max_bytes - summary_bytes()) {}

  // Records are held back until commit(), which stores all of them or none.
  template <class Record>
  void add(const Record& record) {
    if constexpr (requires { record.message; }) {
      const std::string message = mask_secrets(record.message);
      Record masked = record;
      masked.message = message;
      put(masked);
    } else {
      put(record);
    }
  }
  void add(const Property& property) { put(Property{property.key, mask_secrets(property.value, TextKind::kName)}); }
  void add(const Rows& rows) {
    put(rows);
    row_bytes_ += rows.sketches.size();
  }

  // Returns the text as it is stored.
  std::string add_text(TextId id, std::string_view text, TextKind kind);

  void commit();

  // Steps must increase. Each lies within one file unless it is huge, so deleting files drops whole steps.
  void begin_step(std::uint64_t step);

  // Whether the next step will begin a new file, if all is committed. Rows do not count, or they would push steps out
  // of the first file, which is never deleted.
  bool file_is_full() const { return steps_ && steps_->size() >= retention_.file_bytes() + row_bytes_; }

  // Stored with the next commit.
  void add_summary(StepSummary summary) {
    summary.is_leap = leaps_.add(summary).has_value();
    if (summary.is_leap) retention_.note_spike();
    summaries_.push_back(std::move(summary));
  }

  // Has the next commit make the folder, even if there is no step record.
  void want_folder() { wants_folder_ = true; }

  std::uint64_t closed_files() const { return closed_files_; }

  // Asks that the steps around the present one outlast others.
  void note_damage() { retention_.note_damage(); }

  const std::filesystem::path& folder() const { return folder_; }  // empty until it is made
  void note_moved_to(const std::filesystem::path& folder);

  // Says in the index how long a file beside the steps is, once nothing more will be written to it.
  void note_final_length(const std::filesystem::path& file, std::uint64_t bytes);

  // Closes the files, and stores the ending even if the steps' last records cannot be stored.
  void finish(const Ending& ending);

 private:
  template <class Record>
  void put(const Record& record) {
    (belongs_to_steps(Record::kType) ? step_records_ : index_records_).put_record(record);
  }

  std::uint64_t summary_bytes() const { return options_.max_bytes / 8; }
  void commit_summaries();
  void commit_index();
  void commit_steps();
  void close_step_file();
  void start_next_file();

  FolderMaker make_folder_;  // empty once it has been called
  std::filesystem::path folder_;
  WriterOptions options_;
  Retention retention_;
  LeapDetector leaps_;
  bool wants_folder_ = false;
  bool has_dropped_steps_ = false;
  std::uint64_t closed_files_ = 0;
  std::optional<BlockWriter> index_;
  std::optional<BlockWriter> steps_;
  std::optional<SummaryWriter> summary_file_;
  std::vector<StepSummary> summaries_;
  std::uint64_t step_ = 0;
  std::uint64_t part_ = 0;
  std::uint64_t row_bytes_ = 0;  // in the open file
  Encoder index_records_;
  Encoder step_records_;
};

}  // namespace opscope
