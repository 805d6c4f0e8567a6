#include <fmt/core.h>

#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/numbers.h"
#include "base/strings.h"
#include "import/dumps.h"
#include "import/paddle_line.h"
#include "import/trace_builder.h"

namespace opscope {
namespace fs = std::filesystem;
namespace {

Phase phase_of(const PaddleLine& line) {
  const OpMeaning meaning = meaning_of_foreign(line.op);
  if (meaning.role == OpRole::kOptimizerUpdate || meaning.role == OpRole::kLossScaling) return Phase::kOptimizer;
  const bool is_backward = meaning.has(kGradientOf) || line.tensor.find("@GRAD") != std::string_view::npos;
  return is_backward ? Phase::kBackward : Phase::kForward;
}

// A step ends with the last optimizer op before the next backward pass, and what runs between two optimizer ops
// belongs to the optimizer.
void infer_steps(std::vector<Op>& ops) {
  std::uint64_t step = 0;
  for (auto first = ops.begin(); first != ops.end(); ++step) {
    const auto update = std::ranges::find(first, ops.end(), Phase::kOptimizer, &Op::phase);
    auto end = std::ranges::find(update, ops.end(), Phase::kBackward, &Op::phase);
    while (end != update && (end - 1)->phase != Phase::kOptimizer) --end;
    for (Op& op : std::span(update, end)) op.phase = Phase::kOptimizer;
    for (Op& op : std::span(first, end)) op.step = step;
    first = end;
  }
}

// Which lines of a file that several processes wrote are one process's.
struct Share {
  std::optional<std::uint32_t> rank;  // absent for all lines
  bool with_unranked = true;

  bool has(const PaddleLine& line) const { return !rank || (line.rank ? line.rank == rank : with_unranked); }
};

std::string broken_lines_text(const fs::path& file, const PaddleScan& scan) {
  return fmt::format(
      "{} has [PRECISION] lines that cannot be read ({}, the first at line {}); each needs op, numel, "
      "max, min and mean as Paddle writes them",
      file.string(), scan.broken_lines, scan.first_broken_line);
}

Trace read_log(const fs::path& file, std::uint32_t rank, Share share) {
  TraceBuilder builder("paddle", file, rank);
  const TextId slots[] = {builder.text("output")};
  bool has_finite_tensor = false;
  const PaddleScan scan = scan_paddle_log(read_text_file(file), [&](const PaddleLine& line) {
    if (!share.has(line)) return;
    has_finite_tensor |= line.digest.nonfinite() == 0;
    const std::int64_t shape[] = {static_cast<std::int64_t>(line.digest.count)};
    const Port outputs[] = {{builder.add_value({line.tensor, line.dtype, line.device, shape, line.digest}, true)}};
    builder.add_op({.type = builder.op_type(line.op, slots), .phase = phase_of(line), .outputs = outputs});
  });
  if (scan.lines == 0 && scan.broken_lines != 0) throw Error(broken_lines_text(file, scan));
  if (scan.lines == 0) throw Error(fmt::format("{} holds no whole [PRECISION] line", file.string()));
  Trace& trace = builder.trace();
  infer_steps(trace.ops);
  trace.warnings.emplace_back(
      "Paddle's logs hold only the size, extremes, mean and counts of each output: no inputs, data flow, shapes, "
      "modules or source lines. Steps and phases are inferred from the ops' names");
  if (!has_finite_tensor) {
    trace.warnings.push_back(fmt::format(
        "{} lists only tensors with NaN or Inf; FLAGS_check_nan_inf_level=3 logs all of them", file.string()));
  }
  if (scan.broken_lines != 0) trace.warnings.push_back(broken_lines_text(file, scan));
  if (scan.last_line_is_cut) {
    trace.warnings.push_back(fmt::format("the last line of {} is cut short and was left out", file.string()));
  }
  return std::move(builder).finish(scan.aborted ? Outcome::kException : Outcome::kFinished);
}

RunPart part_of(const fs::path& file, std::uint32_t rank, std::string name, Share share = {}) {
  return {rank, std::move(name), [=](ReadScope) { return read_log(file, rank, share); }};
}

std::vector<RunPart> split_console_log(const fs::path& file) {
  std::set<std::uint32_t> ranks;
  const PaddleScan scan = scan_paddle_log(read_text_file(file), [&](const PaddleLine& line) {
    if (line.rank) ranks.insert(*line.rank);
  });
  if (scan.lines == 0 && scan.broken_lines == 0 && !scan.last_line_is_cut) return {};
  if (ranks.size() <= 1) return {part_of(file, 0, file.filename().string())};
  std::vector<RunPart> parts;
  parts.reserve(ranks.size());
  for (const std::uint32_t rank : ranks) {
    parts.push_back(part_of(file, rank, fmt::format("rank {}", rank), {rank, rank == *ranks.begin()}));
  }
  return parts;
}

// 3 for "worker_gpu.3" and "workerlog.3".
std::optional<std::uint32_t> number_of(const fs::path& file) {
  const std::string extension = file.extension().string();
  return extension.empty() ? std::nullopt : leading_number<std::uint32_t>(extension.substr(1));
}

bool holds_lines(const fs::path& file, std::size_t most_bytes) {
  return scan_paddle_log(read_text_file(file, most_bytes), [](const PaddleLine&) {}).lines != 0;
}

// Paddle's own files if there are any, so that a copy of the console's output beside them is not a second process.
std::vector<fs::path> list_logs(const fs::path& folder) {
  constexpr std::size_t kHead = 1 << 20;
  std::vector<fs::path> own;
  std::vector<fs::path> others;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    if (!entry.is_regular_file(error)) continue;
    (entry.path().filename().string().starts_with("worker_") ? own : others).push_back(entry.path());
  }
  if (!own.empty()) return own;
  std::erase_if(others, [](const fs::path& file) {
    const bool is_launchers = file.filename().string().starts_with("workerlog");
    try {
      return !holds_lines(file, kHead) && !(is_launchers && holds_lines(file, std::string::npos));
    } catch (const Error&) {
      return !is_launchers;
    }
  });
  if (others.size() > 1 &&
      !std::ranges::all_of(others, [](const fs::path& file) { return number_of(file).has_value(); })) {
    std::ranges::sort(others);
    throw Error(fmt::format("{} holds several Paddle logs, such as {} and {}; give the one you mean", folder.string(),
                            others[0].filename().string(), others[1].filename().string()));
  }
  return others;
}

}  // namespace

std::vector<RunPart> find_paddle_logs(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_regular_file(path, ignored)) return split_console_log(path);
  std::vector<fs::path> files = list_logs(path);
  if (files.size() == 1 && !files.front().filename().string().starts_with("worker_")) {
    return split_console_log(files.front());
  }
  std::ranges::sort(files, {},
                    [](const fs::path& file) { return std::tuple(!number_of(file), number_of(file), file); });
  // A run on one device is rank 0, whichever device that was.
  const bool has_several_devices = files.size() > 1 && number_of(files[1]);
  std::vector<RunPart> parts;
  for (const fs::path& file : files) {
    const std::uint32_t next = parts.empty() ? 0 : parts.back().rank + 1;
    const std::uint32_t rank = has_several_devices ? std::max(next, number_of(file).value_or(0)) : next;
    parts.push_back(part_of(file, rank, file.filename().string()));
  }
  return parts;
}

}  // namespace opscope
