#pragma once

#include <filesystem>
#include <memory_resource>

#include "trace/block_reader.h"
#include "trace/decoder.h"
#include "trace/records.h"

namespace opscope {

// Calls visit(type, fields) for the records of a file's valid start, if the file exists. They last only for that call.
template <class Visit>
void read_records(const std::filesystem::path& path, const Visit& visit) {
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) return;
  BlockReader blocks(path);
  try {
    while (const auto payload = blocks.next()) {
      std::pmr::monotonic_buffer_resource arena;
      for (Decoder block(*payload); !block.at_end();) {
        const auto type = static_cast<RecordType>(block.fixed<std::uint8_t>());
        Decoder fields(block.take(block.get<std::size_t>()), &arena);
        visit(type, fields);
      }
    }
  } catch (const MalformedRecord&) {
    return;
  }
}

}  // namespace opscope
