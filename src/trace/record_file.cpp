#include "trace/record_file.h"

#include <memory_resource>

#include "base/numbers.h"
#include "trace/block_reader.h"
#include "trace/folder.h"

namespace opscope {
namespace fs = std::filesystem;
namespace {

void visit_records(BlockReader& blocks, const std::function<void(RecordType, Decoder&)>& visit) {
  while (const auto payload = blocks.next()) {
    std::pmr::monotonic_buffer_resource arena;
    for_each_record(*payload, [&](RecordType type, std::string_view bytes) {
      Decoder fields(bytes, &arena);
      visit(type, fields);
    });
  }
}

// 0 if the index does not say, as when the process was killed.
std::uint64_t final_length(const fs::path& file) {
  const std::string key = length_property(file);
  std::uint64_t length = 0;
  const bool was_read = skim_record_file(index_path(file.parent_path()), [&](RecordType type, Decoder& fields) {
    if (type != Property::kType) return;
    const auto [name, value] = fields.record<Property>();
    if (name == key) length = parse_number<std::uint64_t>(value).value_or(0);
  });
  return was_read ? length : 0;
}

}  // namespace

bool skim_record_file(const fs::path& file, const std::function<void(RecordType, Decoder&)>& visit) {
  try {
    BlockReader blocks(file);
    visit_records(blocks, visit);
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::string read_record_file(const fs::path& file, const std::function<void(RecordType, Decoder&)>& visit) {
  // First, since the process may end while the file is being read.
  const std::uint64_t length = final_length(file);
  if (std::error_code ignored; !fs::exists(file, ignored)) return length == 0 ? "" : file.string() + " is missing";
  BlockReader blocks(file);
  try {
    visit_records(blocks, visit);
  } catch (const MalformedRecord& error) {
    return blocks.warning(error.what());
  }
  if (!blocks.damage().empty()) return blocks.warning(blocks.damage());
  return blocks.valid_bytes() < length ? blocks.warning("its end is missing") : "";
}

std::string opening_property(const fs::path& process_folder, std::string_view key) {
  std::string found;
  try {
    BlockReader blocks(index_path(process_folder));
    for_each_record(blocks.next().value_or(""), [&](RecordType type, std::string_view bytes) {
      std::pmr::monotonic_buffer_resource arena;
      const auto property = type == Property::kType ? Decoder(bytes, &arena).record<Property>() : Property{};
      if (property.key == key) found = property.value;
    });
  } catch (const Error&) {
    return "";  // whoever reads the trace is told why
  }
  return found;
}

std::string length_property(const fs::path& file) { return "length of " + file.filename().string(); }

}  // namespace opscope
