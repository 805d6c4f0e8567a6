#include "api/show.h"

#include <fmt/core.h>

#include <limits>

#include "api/runs.h"
#include "base/error.h"
#include "base/log.h"
#include "trace/trace_reader.h"

namespace opscope {

void show(const std::filesystem::path& recording, const ShowOptions& options, std::ostream& out) {
  auto folders = open_run(recording);
  if (options.rank) {
    std::erase_if(folders, [&](const ProcessFolder& folder) { return folder.rank != *options.rank; });
    if (folders.empty()) throw Error(fmt::format("{} has no rank {}", recording.string(), *options.rank));
  }
  OpListing listing(out, options.format);
  std::uint64_t room = options.limit.value_or(std::numeric_limits<std::uint64_t>::max());
  for (const ProcessFolder& folder : folders) {
    if (room == 0) break;
    const Trace trace = read_trace(folder, options.query.selection.steps);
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
