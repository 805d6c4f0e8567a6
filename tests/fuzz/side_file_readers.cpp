// The files that lie beside a trace: kept steps, saved tensors, and the notes that processes leave for each other.
#include "api/compare.h"
#include "api/destination.h"
#include "api/diagnose.h"
#include "api/replay.h"
#include "api/reproduce.h"
#include "api/vitals.h"
#include "inputs.h"
#include "readers.h"
#include "record/step_watch.h"
#include "report/results/comparison_report.h"
#include "report/results/diagnosis_report.h"
#include "report/vitals_report.h"
#include "trace/folder.h"
#include "trace/saved_tensors.h"
#include "trace/vitals_file.h"

namespace opscope::fuzz {
namespace fs = std::filesystem;
namespace {

fs::path facts_recording(const char* name) { return in_project("tests/fixtures/facts") / name; }

// Returns the copy's process folder.
fs::path copy_recording(const char* name, const fs::path& folder) {
  fs::copy(facts_recording(name), folder, fs::copy_options::recursive);
  return folder / "rank-0";
}

// The header and the data, without the header's length, which nearly every change would make wrong.
std::string without_length(const fs::path& file) {
  safetensors::Header header = safetensors::read_header(file);
  // A kept step's random states would take most of the changes, and only Python reads them.
  header.metadata.erase("contents");
  std::string bytes = safetensors::encode(header).substr(sizeof(std::uint64_t)).append(kNextFile);
  for (const safetensors::Entry& entry : header.entries) bytes += file_bytes(file).substr(entry.first_byte, entry.size);
  return bytes;
}

// An input of one part brings its own length.
void write_safetensors(const fs::path& file, std::string_view bytes) {
  const std::string_view header = take_part(bytes);
  const std::uint64_t length = header.size();
  std::string all(reinterpret_cast<const char*>(&length), bytes.empty() ? 0 : sizeof length);
  set_file_bytes(file, (all += header) += bytes);
}

std::vector<std::string> kept_step_seeds() {
  return {without_length(list_kept_steps(facts_recording("watched") / "rank-0").front())};
}

void read_kept_file(const fs::path& folder, std::string_view bytes) {
  const fs::path file = list_kept_steps(copy_recording("watched", folder)).front();
  write_safetensors(file, bytes);
  const ReplayPlan plan = plan_replay(folder, std::nullopt, {});
  kept_step_of(plan.settings, 0);
  for (const safetensors::Entry& entry : read_kept_step(file).tensors) {
    std::string elements(entry.size, '\0');
    safetensors::read_tensor(file, entry, elements);
  }
}

// Those of the op that made the NaN.
fs::path blamed_tensors(const fs::path& process) { return tensor_folder(process) / "00000103-sqrt.safetensors"; }

void read_saved_tensors(const fs::path& folder, std::string_view bytes) {
  write_safetensors(blamed_tensors(copy_recording("trained", folder)), bytes);
  comparison_text(
      compare({.reference = facts_recording("trained"), .candidate = folder, .table = folder / "table.csv"}));
  write_reproducer(folder, folder / "bug.py", false);
}

void read_exit_note(const fs::path& folder, std::string_view bytes) {
  const fs::path process = copy_recording("watched", folder);
  set_file_bytes(exit_file_path(process), bytes);
  // Without its index's end, the process counts as killed, and the note says how.
  fs::resize_file(index_path(process), fs::file_size(index_path(process)) / 2);
  attempt([&] { diagnosis_text(diagnose(folder)); });
  vitals_text(recorded_vitals(folder));
  vitals_json(recorded_vitals(folder));
  if (!read_exit_file(process)) throw Error("it counts as damaged");
}

// A launch's note, and then the claim of another, which is long gone.
std::vector<std::string> launch_seeds() {
  const std::string launch = file_bytes(launch_path(facts_recording("watched") / "rank-0"));
  return {launch + std::string(kNextFile) + launch + "example\n4194305 0/pid:[1]/1\n"};
}

void read_launch_notes(const fs::path& folder, std::string_view bytes) {
  const fs::path process = copy_recording("watched", folder);
  set_file_bytes(launch_path(process), take_part(bytes));
  set_file_bytes(folder / ".opscope-launch-other", bytes);
  const bool is_understood = !launch_of(process).job.empty();
  RecordSettings settings;
  claim_destination(folder, true, "--force", {}, settings);
  if (!is_understood) throw Error("it names no launch");
}

void read_bad_step_board(const fs::path& folder, std::string_view bytes) {
  StepWatch watch;
  watch.join_ranks(bad_step_board_path(folder));
  set_file_bytes(bad_step_board_path(folder), bytes);
  int alarms = 0;
  for (std::uint64_t step = 0; step < 10; ++step) alarms += watch.judge({.step = step}, Sequel::kUpdate) ? 1 : 0;
  if (alarms == 0) throw Error("it names none of these steps");
}

constexpr Reader kSideFileReaders[] = {
    {"kept_step", kept_step_seeds, read_kept_file, 100},
    {"saved_tensors", [] { return std::vector{without_length(blamed_tensors(facts_recording("trained") / "rank-0"))}; },
     read_saved_tensors, 100},
    {"exit_note", [] { return std::vector<std::string>{"status 0\n", "signal 15\n"}; }, read_exit_note, 100},
    {"launch_notes", launch_seeds, read_launch_notes},
    {"bad_steps", [] { return std::vector<std::string>{"2 0\n5 2\n7 3\n"}; }, read_bad_step_board},
};

}  // namespace

std::span<const Reader> side_file_readers() { return kSideFileReaders; }

}  // namespace opscope::fuzz
