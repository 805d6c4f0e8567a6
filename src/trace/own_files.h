// Tells the files that opscope writes from whatever else the user has put into a recording's folder.
#pragma once

#include <filesystem>

#include "trace/folder.h"

namespace opscope {

// Whether a process folder has any file of a trace.
bool holds_trace_files(const std::filesystem::path& process_folder);

// Deletes opscope's own files, and the folder if nothing else is in it.
void delete_trace(const std::filesystem::path& process_folder);

// Whether a running recording may make or change this, which need not exist. Both paths are without links.
bool belongs_to_recording(const std::filesystem::path& recording, const std::filesystem::path& path);

}  // namespace opscope
