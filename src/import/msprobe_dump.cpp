// msprobe's folders: DUMP/step<N>/rank<R>/dump.json, with proc<pid> for a process that has no rank.
#include <fmt/core.h>

#include "base/error.h"
#include "base/files.h"
#include "base/numbers.h"
#include "base/strings.h"
#include "import/dumps.h"
#include "import/msprobe_json.h"
#include "trace/dump_order.h"

namespace opscope {
namespace fs = std::filesystem;
namespace {

using StepFiles = std::map<std::uint64_t, fs::path>;

bool is_dump(const fs::path& file) {
  const std::string head = read_text_file(file, 1 << 16);
  return trimmed(head).starts_with('{') && contains(head, "\"data\"") &&
         (contains(head, "\"task\"") || contains(head, "\"input_args\"") || contains(head, "\"Norm\""));
}

std::optional<std::uint32_t> number_in(const fs::path& folder, std::string_view prefix) {
  const std::string name = folder.filename().string();
  return name.starts_with(prefix) ? parse_number<std::uint32_t>(name.substr(prefix.size())) : std::nullopt;
}

void list_dumps(const fs::path& folder, int levels, std::vector<fs::path>& files) {
  std::error_code ignored;
  if (fs::is_regular_file(folder / "dump.json", ignored)) files.push_back(folder / "dump.json");
  if (levels == 0) return;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    const fs::path& path = entry.path();
    if (number_in(path, "step") || number_in(path, "rank") || number_in(path, "proc") || path.filename() == "rank") {
      list_dumps(path, levels - 1, files);
    }
  }
}

Trace read_steps(const StepFiles& files, std::uint32_t rank, StepRange steps) {
  TraceBuilder builder("msprobe", files.begin()->second.parent_path(), rank);
  Trace& trace = builder.trace();
  trace.warnings.emplace_back(
      "msprobe's dumps hold only the extremes, mean and norm of each tensor: no data flow, and no counts of zeros, NaN "
      "or Inf, so a count of 1 means at least one");
  std::string failure;
  for (const auto& [step, file] : files) {
    try {
      if (steps.contains(step)) read_msprobe_step(file, step, builder);
    } catch (const Error& error) {
      // A killed run leaves its last file unfinished.
      failure = error.what();
      trace.warnings.push_back(failure + "; the rest of that file was left out");
    }
  }
  if (trace.ops.empty() && !failure.empty()) throw Error(failure);
  if (has_lost_order(trace)) {
    trace.warnings.emplace_back(
        "the dump's entries are not in the order in which they ran, as after `jq -S`, and their names and tensors give "
        "only part of that order. What is named first may not have run first; the files as msprobe wrote them would "
        "tell");
  }
  return std::move(builder).finish();
}

}  // namespace

std::vector<RunPart> find_msprobe_dumps(const fs::path& path) {
  std::error_code ignored;
  std::vector<fs::path> files;
  if (!fs::is_regular_file(path, ignored)) {
    list_dumps(path, 2, files);
  } else if (is_dump(path)) {
    files.push_back(path);
  }
  // Processes without a rank come last, in order of their ids.
  std::map<std::pair<bool, std::uint32_t>, StepFiles> processes;
  for (const fs::path& file : files) {
    const fs::path folder = fs::absolute(file).lexically_normal().parent_path();
    const auto rank = number_in(folder, "rank");
    const auto step = number_in(folder, "step").value_or(number_in(folder.parent_path(), "step").value_or(0));
    processes[{!rank, rank.value_or(number_in(folder, "proc").value_or(0))}][step] = file;
  }
  std::vector<RunPart> parts;
  for (const auto& [process, step_files] : processes) {
    const std::uint32_t next = parts.empty() ? 0 : parts.back().rank + 1;
    const std::uint32_t rank = process.first ? next : process.second;
    parts.push_back({rank, fmt::format("rank {}", rank),
                     [own = step_files, rank](ReadScope scope) { return read_steps(own, rank, scope.steps); }});
  }
  return parts;
}

}  // namespace opscope
