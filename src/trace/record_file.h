// The small files beside a process's steps: its vitals and its summaries.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "trace/decoder.h"
#include "trace/records.h"

namespace opscope {

// Calls visit(type, bytes) for each record in a block's payload.
template <class Visit>
void for_each_record(std::string_view payload, const Visit& visit) {
  for (Decoder block(payload); !block.at_end();) {
    const auto type = static_cast<RecordType>(block.fixed<std::uint8_t>());
    visit(type, block.take(block.get<std::size_t>()));
  }
}

// Calls visit(type, fields) for the records of a file's valid start. They last only for that call.
// Returns a warning if anything is damaged or missing, and otherwise nothing. Throws Error if the format is newer.
std::string read_record_file(const std::filesystem::path& file, const std::function<void(RecordType, Decoder&)>& visit);

// The same visits, for a caller that leaves it to others to tell of the file's faults. That spares a pass over the
// index. Returns false if an error cut them short.
bool skim_record_file(const std::filesystem::path& file, const std::function<void(RecordType, Decoder&)>& visit);

// One of those in the index's first block, which is quick to read. Empty if it is not there.
std::string opening_property(const std::filesystem::path& process_folder, std::string_view key);

// The index's property that has such a file's final length. Without it, a cut between two blocks would look like the
// end.
std::string length_property(const std::filesystem::path& file);

}  // namespace opscope
