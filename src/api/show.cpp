#include "api/show.h"

#include <fmt/core.h>

#include <limits>

#include "api/runs.h"
#include "base/error.h"
#include "base/log.h"

namespace opscope {

void show(const std::filesystem::path& recording, const ShowOptions& options, std::ostream& out) {
  auto parts = open_run(recording);
  if (options.rank) {
    std::erase_if(parts, [&](const RunPart& part) { return part.rank != *options.rank; });
    if (parts.empty()) throw Error(fmt::format("{} has no rank {}", recording.string(), *options.rank));
  }
  OpListing listing(out, options.format);
  std::uint64_t room = options.limit.value_or(std::numeric_limits<std::uint64_t>::max());
  for (const RunPart& part : parts) {
    if (room == 0) break;
    const Trace trace = part.read(options.query.selection.steps);
    for (const std::string& warning : trace.warnings) warn(warning);
    for (const Op* op : find_ops(trace, options.query)) {
      if (room == 0 || !out) break;
      --room;
      listing.add(summarize(trace, *op));
    }
  }
  listing.finish();
}

}  // namespace opscope
