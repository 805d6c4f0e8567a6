// The safetensors format: the length of a header in JSON, that header, and then the tensors' bytes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "opscope/dtype.h"

namespace opscope::safetensors {

// They hold the user's weights and data.
inline constexpr int kOwnerOnly = 0600;

struct Entry {
  std::string name;
  DType dtype = DType::kOther;  // a complex number is stored as two real ones, in one more dimension
  std::vector<std::int64_t> shape;
  std::uint64_t size = 0;
  std::uint64_t first_byte = 0;  // in the file, once that is read
};

struct Header {
  std::vector<Entry> entries;
  std::map<std::string, std::string> metadata;
};

// All that comes before the tensors, which must follow in this order.
std::string encode(const Header& header);

// These throw Error.
Header read_header(const std::filesystem::path& file);
void read_tensor(const std::filesystem::path& file, const Entry& entry, std::span<char> into);

}  // namespace opscope::safetensors
