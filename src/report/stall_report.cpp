#include "report/stall_report.h"

#include <fmt/core.h>

#include "base/selection.h"
#include "report/op_text.h"
#include "report/text.h"

namespace opscope {

std::string stall_headline(const Stall& stall) {
  return fmt::format("{} did not reach the {} that {} called in step {}",
                     list_ranks(stall.late_ranks).replace(0, 1, "R"), printable(short_op_name(stall.collective.name)),
                     list_ranks(stall.waiting_ranks), stall.collective.step);
}

std::string stall_story(const Stall& stall) {
  std::string text = stall_headline(stall) + "\n\n";
  text += stall.place.stack.empty() ? fmt::format("Rank {} has run no op.\n", stall.place.rank)
                                    : fmt::format("Rank {} {}, in step {}, at:\n\n{}", stall.place.rank,
                                                  stall.is_mismatch ? "made another call" : "ran its last op",
                                                  stall.place.step, source_text(stall.place, "  "));
  text += fmt::format("\nThe others made call {} of group {} at:\n\n{}\n", with_commas(stall.key.sequence),
                      printable(stall.key.group), source_text(stall.collective, "  "));
  return text + paragraph("Cause:  ", stall.cause.explanation) + paragraph("Remedy: ", stall.cause.remedy);
}

}  // namespace opscope
