// Running the analyses that the report shows of one process.
#pragma once

#include <span>

#include "api/report.h"
#include "api/runs.h"
#include "report/html/process_view.h"
#include "report/html/verdict_data.h"

namespace opscope {

struct ProcessSources {
  const RunPart* part = nullptr;
  const RunPart* counterpart = nullptr;  // in the reference
  std::span<const html::Blame> blames;   // of the whole run
};

// Has no vitals yet. Throws Error if the process cannot be read.
html::ProcessView view_process(const ProcessSources& sources, const ReportRequest& request, const html::Room& room);

}  // namespace opscope
