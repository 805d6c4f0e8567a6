#include "api/reproduce.h"

#include <fmt/core.h>

#include "analysis/reproduce/reproduction.h"
#include "api/diagnose.h"
#include "api/output_file.h"
#include "base/error.h"
#include "base/selection.h"
#include "report/reproducer.h"
#include "report/text.h"
#include "trace/trace_reader.h"

namespace opscope {
namespace fs = std::filesystem;
namespace {

std::string obstacle_text(Obstacle obstacle, const OpSummary& op) {
  if (obstacle == Obstacle::kNoOp)
    return "no recorded op has computed the NaN or Inf; `opscope diagnose` says where it came from";
  if (obstacle == Obstacle::kNotOfTorch)
    return fmt::format("{} is no op of torch's own, so a script that has only torch cannot run it", printable(op.name));
  return fmt::format(
      "the tensors of {0} were not saved. Replay a watched run, or record again with --save-tensors {0} --save-steps "
      "{1}",
      printable(short_op_name(op.name)), op.step);
}

Reproduction reproduction_of(const fs::path& recording) {
  const Diagnosis diagnosis = diagnose(recording);
  const Finding* const finding = diagnosis.first(FindingKind::kNonFinite);
  if (diagnosis.kept_step() != nullptr)
    throw Error(recording.string() + " was only watched; run `opscope replay` on it, and give its recording");
  if (finding == nullptr) throw Error(recording.string() + " has no harmful NaN or Inf to reproduce");
  Obstacle obstacle = Obstacle::kNoOp;
  for (const ProcessFolder& process : list_process_folders(recording)) {
    if (process.rank != finding->op.rank) continue;
    const Trace trace = read_trace(process, {.steps{finding->op.step, finding->op.step + 1}});
    const Op* const op = trace.find_op(finding->op.id);
    if (op == nullptr || op->start_ns != finding->op.start_ns) continue;
    Reproduction reproduction;
    obstacle = isolate(trace, *finding, reproduction);
    if (obstacle == Obstacle::kNone) return reproduction;
  }
  throw Error(obstacle_text(obstacle, finding->op));
}

}  // namespace

fs::path write_reproducer(const fs::path& recording, const fs::path& script, bool overwrite) {
  if (!has_extension(script, ".py"))
    throw Error(script.string() + " is to be a Python script, so its name must end in .py");
  fs::path tensors = fs::path(script).replace_extension(".safetensors");
  for (const fs::path& file : {script, tensors}) {
    check_output_file(file);
    // A slip could name the training script, or a checkpoint.
    if (!overwrite && fs::exists(file))
      throw Error(file.string() + " exists; choose another name, or replace it with --force");
  }
  const Reproduction reproduction = reproduction_of(recording);
  replace_atomically(tensors, [&](const fs::path& draft) {
    if (const int error = write_whole_tensors(draft, reproduction.tensors))
      throw Error(std::generic_category().message(error));
  });
  write_atomically(script, reproducer_script(reproduction));
  return tensors;
}

}  // namespace opscope
