#include "api/precision.h"

#include "api/runs.h"
#include "base/error.h"
#include "report/warning_text.h"

namespace opscope {

PrecisionAdvice precision(const std::filesystem::path& recording, StepRange steps) {
  refuse_watched(recording);
  PrecisionAdvice whole;
  for (const RunPart& part : open_run(recording)) {
    Trace trace = part.read({steps});
    if (trace.is_dump()) {
      throw Error(
          recording.string() +
          " is another tool's dump, and advice needs a recording's data flow; the table of `opscope compare -o` "
          "marks the dump's tensors that are beyond float16");
    }
    std::erase_if(trace.ops, [&](const Op& op) { return !steps.contains(op.step); });
    merge_into(whole, advise_on_precision(trace));
  }
  if (whole.tensors == 0) {
    throw Error(recording.string() + " holds no statistics of a floating-point tensor" +
                (steps.is_everything() ? "" : " in steps " + steps.text()) + first_reason(whole.warnings));
  }
  if (whole.is_blind)
    throw Error(recording.string() + " has too few statistics for advice" + first_reason(whole.warnings));
  return whole;
}

}  // namespace opscope
