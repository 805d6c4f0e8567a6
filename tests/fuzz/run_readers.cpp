// Recordings, and other tools' dumps.
#include <array>
#include <cstdlib>
#include <sstream>

#include "api/compare.h"
#include "api/diagnose.h"
#include "api/graph.h"
#include "api/memory.h"
#include "api/plan/jobs.h"
#include "api/plan/recorded_model.h"
#include "api/precision.h"
#include "api/report.h"
#include "api/show.h"
#include "api/vitals.h"
#include "inputs.h"
#include "readers.h"
#include "report/graph/graph_report.h"
#include "report/precision_report.h"
#include "report/results/comparison_report.h"
#include "report/results/diagnosis_report.h"
#include "report/results/memory_report.h"
#include "report/vitals_report.h"
#include "trace/block_reader.h"
#include "trace/block_writer.h"
#include "trace/folder.h"

namespace opscope::fuzz {
namespace fs = std::filesystem;
namespace {

constexpr std::array kRecordings{"format-1",      "facts/trained",  "facts/stalled",
                                 "facts/watched", "facts/replayed", "facts/dry"};
constexpr std::array kTraceFiles{"index.ops", "steps-00000000.ops", "summary.ops", "vitals.ops"};
constexpr std::array kMsprobeFiles{"dump.json", "stack.json", "construct.json"};
constexpr std::string_view kNextBlock = "\xFE|\xFD";

fs::path fixture_process(std::size_t number) {
  return in_project("tests/fixtures") / kRecordings[number % kRecordings.size()] / "rank-0";
}

void diagnose_and_list(const fs::path& run) {
  const Diagnosis diagnosis = diagnose(run);
  diagnosis_text(diagnosis, Detail::kEverything);
  diagnosis_json(diagnosis);
  std::ostringstream listing;
  attempt([&] { show(run, {}, listing); });
}

void analyse(const fs::path& run) {
  diagnose_and_list(run);
  make_report({.run = run, .reference = run});
}

// The first byte says which fixture it is. Then come only the payloads, so that the checksums are always right and the
// damage reaches the decoder.
std::string trace_seed(std::size_t number) {
  std::string bytes(1, static_cast<char>(number));
  for (const char* name : kTraceFiles) {
    std::vector<fs::path> files{fixture_process(number) / name};
    if (files.front().stem().string().starts_with("steps")) {
      files.clear();
      for (const StepFile& file : list_step_files(fixture_process(number))) files.push_back(file.path);
    }
    for (const fs::path& file : files) {
      if (!fs::exists(file)) continue;
      BlockReader blocks(file);
      while (const auto payload = blocks.next()) (bytes += *payload) += kNextBlock;
    }
    bytes += kNextFile;
  }
  return bytes;
}

std::vector<std::string> trace_seeds() {
  std::vector<std::string> seeds(kRecordings.size());
  for (std::size_t number = 0; number < seeds.size(); ++number) seeds[number] = trace_seed(number);
  return seeds;
}

// Returns the undamaged run.
fs::path write_trace_files(const fs::path& folder, std::string_view bytes) {
  if (bytes.empty()) throw Error("no fixture is named");
  fs::path original = fixture_process(static_cast<unsigned char>(bytes.front()));
  bytes.remove_prefix(1);
  for (const char* name : kTraceFiles) {
    BlockWriter writer(folder / name, WriteMethod::kPlain);
    for (std::string_view blocks = take_part(bytes); !blocks.empty();) writer.append(take_part(blocks, kNextBlock));
  }
  return original;
}

void ask_of_steps(const fs::path& folder, const fs::path& original) {
  diagnose_and_list(folder);
  // Against the undamaged run, since a run that is compared with itself never has a suspect.
  attempt([&] { comparison_text(compare({.reference = original, .candidate = folder})); });
  attempt([&] { graph_dot(read_graph(folder, {}, std::nullopt)); });
  attempt([&] { memory_text(measure_memory(folder)); });
  attempt([&] { precision_text(precision(folder, {})); });
}

void read_trace_files(const fs::path& folder, std::string_view bytes) {
  ask_of_steps(folder, write_trace_files(folder, bytes));
  std::ostringstream facts;
  attempt([&] { make_report({.run = folder, .reference = folder}); });
  attempt([&] { show_facts(folder, {}, facts); });
  attempt([&] { show_summaries(folder, {}); });
  attempt([&] { vitals_text(recorded_vitals(folder)); });
  attempt([&] {
    plan::estimate_job({.model = folder, .describer = {.of_recording = plan::recorded_model}}).render("text");
  });
  attempt([&] {
    plan::balance_job({folder, {{"pp", "2"}, {"micro_batches", "4"}, {"memory", "100"}}}, {}).render("text");
  });
}

// While it lasts, every recording counts as large.
struct SmallReadLimit {
  SmallReadLimit() { ::setenv("OPSCOPE_READ_LIMIT", "2KiB", 1); }
  SmallReadLimit(const SmallReadLimit&) = delete;
  SmallReadLimit& operator=(const SmallReadLimit&) = delete;
  ~SmallReadLimit() { ::unsetenv("OPSCOPE_READ_LIMIT"); }
};

void read_large_trace(const fs::path& folder, std::string_view bytes) {
  const SmallReadLimit limit;
  ask_of_steps(folder, write_trace_files(folder, bytes));
  attempt([&] { make_report({.run = folder}); });
}

std::vector<std::string> paddle_seeds() {
  return contents(
      {"tests/python/dumps/fixtures/log_of_zero/worker_cpu", "tests/python/dumps/fixtures/named_fp16/worker_cpu"});
}

void read_paddle_log(const fs::path& folder, std::string_view bytes) {
  set_file_bytes(folder / "worker_cpu", bytes);
  analyse(folder);
}

void read_msprobe_dump(const fs::path& folder, std::string_view bytes) {
  for (const char* name : kMsprobeFiles) set_file_bytes(folder / name, take_part(bytes));
  analyse(folder / kMsprobeFiles.front());
}

constexpr Reader kRunReaders[] = {
    {"trace", trace_seeds, read_trace_files},
    {"large_trace", trace_seeds, read_large_trace, 100},
    {"paddle", paddle_seeds, read_paddle_log},
    {"msprobe", [] { return contents({"tests/fuzz/seeds/msprobe.txt", "tests/fuzz/seeds/msprobe_sorted.txt"}); },
     read_msprobe_dump},
};

}  // namespace

std::span<const Reader> run_readers() { return kRunReaders; }

}  // namespace opscope::fuzz
