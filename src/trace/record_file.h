// The small files beside a process's steps: its vitals and its summaries.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "trace/decoder.h"
#include "trace/records.h"

namespace opscope {

// Calls visit(type, fields) for the records of a file's valid start. They last only for that call.
// Returns a warning if anything is damaged or missing, and otherwise nothing. Throws Error if the format is newer.
std::string read_record_file(const std::filesystem::path& file, const std::function<void(RecordType, Decoder&)>& visit);

// The same visits, for a caller that leaves it to others to tell of the file's faults. That spares a pass over the
// index. Returns false if an error cut them short.
bool skim_record_file(const std::filesystem::path& file, const std::function<void(RecordType, Decoder&)>& visit);

// The index's property that has such a file's final length. Without it, a cut between two blocks would look like the
// end.
std::string length_property(const std::filesystem::path& file);

}  // namespace opscope
