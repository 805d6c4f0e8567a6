#include "trace/safetensors.h"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "trace/stored_json.h"

namespace opscope::safetensors {
namespace {
namespace fs = std::filesystem;
using nlohmann::json;

constexpr std::string_view kMetadata = "__metadata__";

// In the order of DType.
constexpr std::string_view kTypeNames[] = {"",    "F64", "F32", "F16", "BF16", "F8_E4M3", "F8_E5M2", "I64",
                                           "I32", "I16", "I8",  "U64", "U32",  "U16",     "U8",      "BOOL"};

void require_bytes(const fs::path& file, std::uint64_t first, std::uint64_t size) {
  std::error_code error;
  const std::uint64_t file_size = fs::file_size(file, error);
  if (error) throw system_failure("cannot read " + file.string(), error.value());
  if (first > file_size || size > file_size - first) throw Error(file.string() + " is cut short");
}

void read_at(const fs::path& file, std::uint64_t first, std::span<char> into) {
  require_bytes(file, first, into.size());
  std::ifstream stream(file, std::ios::binary);
  if (!stream.seekg(static_cast<std::streamoff>(first)).read(into.data(), std::ssize(into)))
    throw system_failure("cannot read " + file.string(), errno);
}

Entry decode_entry(const fs::path& file, const std::string& name, const json& stored, std::uint64_t data_start) {
  const auto* const type = std::ranges::find(kTypeNames, stored.at("dtype").get<std::string>());
  if (type == std::end(kTypeNames)) throw Error(file.string() + " has an unknown dtype");
  const auto [first, end] = stored.at("data_offsets").get<std::pair<std::uint64_t, std::uint64_t>>();
  if (first > end) throw Error(file.string() + " is cut short");
  require_bytes(file, data_start, end);
  Entry entry{name, static_cast<DType>(type - kTypeNames), stored.at("shape").get<std::vector<std::int64_t>>(),
              end - first, data_start + first};
  auto size = static_cast<double>(traits(entry.dtype).bytes);
  for (const std::int64_t length : entry.shape) size *= static_cast<double>(std::max<std::int64_t>(length, 0));
  if (size != static_cast<double>(entry.size)) throw Error(file.string() + " has a shape that its data does not fill");
  return entry;
}

}  // namespace

std::string encode(const Header& header) {
  json all{{kMetadata, header.metadata}};
  std::uint64_t offset = 0;
  for (Entry entry : header.entries) {
    if (is_complex(entry.dtype)) {
      entry.dtype = entry.dtype == DType::kComplex128  ? DType::kFloat64
                    : entry.dtype == DType::kComplex64 ? DType::kFloat32
                                                       : DType::kFloat16;
      entry.shape.push_back(2);
    }
    all[entry.name] = {{"dtype", kTypeNames[static_cast<std::size_t>(entry.dtype)]},
                       {"shape", entry.shape},
                       {"data_offsets", {offset, offset + entry.size}}};
    offset += entry.size;
  }
  std::string text = all.dump(-1, ' ', true, json::error_handler_t::replace);
  const std::uint64_t size = text.append(-text.size() % 8, ' ').size();
  return text.insert(0, reinterpret_cast<const char*>(&size), sizeof size);
}

Header read_header(const fs::path& file) {
  std::uint64_t size = 0;
  read_at(file, 0, {reinterpret_cast<char*>(&size), sizeof size});
  require_bytes(file, sizeof size, size);
  std::string text(size, '\0');
  read_at(file, sizeof size, text);
  try {
    const json all = parse_counts(text);
    Header header{.metadata = all.at(kMetadata)};
    for (const auto& [name, stored] : all.items()) {
      if (name != kMetadata) header.entries.push_back(decode_entry(file, name, stored, sizeof size + size));
    }
    return header;
  } catch (const json::exception&) {
    throw Error(file.string() + " is damaged, or not opscope's");
  }
}

void read_tensor(const fs::path& file, const Entry& entry, std::span<char> into) {
  if (into.size() != entry.size) throw Error(file.string() + " has a tensor of another size than it should");
  read_at(file, entry.first_byte, into);
}

}  // namespace opscope::safetensors
