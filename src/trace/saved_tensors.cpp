#include "trace/saved_tensors.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "base/error.h"
#include "base/numbers.h"
#include "base/selection.h"

namespace opscope {
namespace {
namespace fs = std::filesystem;
using nlohmann::json;

// In the order of DType.
constexpr std::string_view kTypeNames[] = {"",    "F64", "F32", "F16", "BF16", "F8_E4M3", "F8_E5M2", "I64",
                                           "I32", "I16", "I8",  "U64", "U32",  "U16",     "U8",      "BOOL"};

std::vector<fs::path> list_files(const fs::path& process_folder) {
  std::vector<fs::path> files;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(tensor_folder(process_folder), absent)) {
    if (entry.path().extension() == ".safetensors") files.push_back(entry.path());
  }
  return files;
}

std::string header_of(std::span<const WholeTensor> tensors) {
  json header;
  std::uint64_t offset = 0;
  for (const WholeTensor& tensor : tensors) {
    DType dtype = tensor.dtype;
    std::vector<std::int64_t> shape = tensor.shape;
    if (is_complex(dtype)) {
      dtype = dtype == DType::kComplex128  ? DType::kFloat64
              : dtype == DType::kComplex64 ? DType::kFloat32
                                           : DType::kFloat16;
      shape.push_back(2);
    }
    header[tensor.name] = {{"dtype", kTypeNames[static_cast<std::size_t>(dtype)]},
                           {"shape", shape},
                           {"data_offsets", {offset, offset + tensor.bytes.size()}}};
    header["__metadata__"][tensor.name] = std::to_string(tensor.value);
    offset += tensor.bytes.size();
  }
  std::string text = header.dump(-1, ' ', true, json::error_handler_t::replace);
  return text.append(-text.size() % 8, ' ');
}

std::string read_bytes(const fs::path& file, std::uint64_t first, std::uint64_t size) {
  std::error_code error;
  const std::uint64_t file_size = fs::file_size(file, error);
  if (error || first > file_size || size > file_size - first) throw Error(file.string() + " is cut short");
  std::string bytes(size, '\0');
  std::ifstream stream(file, std::ios::binary);
  if (!stream.seekg(static_cast<std::streamoff>(first)).read(bytes.data(), static_cast<std::streamsize>(size)))
    throw system_failure("cannot read " + file.string(), errno);
  return bytes;
}

json read_header(const fs::path& file, std::uint64_t& data_start) {
  std::uint64_t size = 0;
  read_bytes(file, 0, sizeof size).copy(reinterpret_cast<char*>(&size), sizeof size);
  data_start = sizeof size + size;
  return json::parse(read_bytes(file, sizeof size, size));
}

std::uint64_t leading_id(const std::string& text) {
  const auto id = leading_number<std::uint64_t>(text);
  if (!id) throw std::invalid_argument(text);
  return *id;
}

// The user's own may have such a name, but no value's id for each tensor.
bool has_value_ids(const fs::path& file) {
  try {
    std::uint64_t data_start = 0;
    const json header = read_header(file, data_start);
    const json& ids = header.at("__metadata__");
    for (const auto& [name, id] : ids.items()) {
      if (!header.contains(name) || leading_id(id.get<std::string>()) == 0) return false;
    }
    return !ids.empty() && ids.size() + 1 == header.size();
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

fs::path tensor_folder(const fs::path& process_folder) { return process_folder / "tensors"; }

bool is_saved_tensors_name(const fs::path& file) {
  const std::string name = file.filename();
  const std::size_t digits = name.find_first_not_of("0123456789");
  return name.ends_with(".safetensors") && digits >= 8 && name[digits] == '-';
}

void save_tensors(const fs::path& process_folder, OpId op, std::string_view op_name,
                  std::span<const WholeTensor> tensors) {
  std::string name(short_op_name(op_name).substr(0, 100));
  std::ranges::replace_if(name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  const fs::path file = tensor_folder(process_folder) / fmt::format("{:08}-{}.safetensors", op, name);
  std::error_code ignored;
  fs::create_directory(file.parent_path(), ignored);

  const std::string header = header_of(tensors);
  const std::uint64_t header_size = header.size();
  std::ofstream stream(file, std::ios::binary);
  stream << std::string_view(reinterpret_cast<const char*>(&header_size), sizeof header_size) << header;
  for (const WholeTensor& tensor : tensors) stream << tensor.bytes;
  stream.close();
  if (stream) return;
  const int reason = errno;
  fs::remove(file, ignored);
  throw system_failure("cannot write " + file.string(), reason);
}

void delete_saved_tensors(const fs::path& process_folder) {
  for (const fs::path& file : list_files(process_folder)) {
    if (is_saved_tensors_name(file) && has_value_ids(file)) fs::remove(file);
  }
  ::rmdir(tensor_folder(process_folder).c_str());
}

SavedTensors::SavedTensors(const fs::path& process_folder, std::vector<std::string>& warnings) {
  for (const fs::path& file : list_files(process_folder)) {
    try {
      add_file(file);
    } catch (const Error& error) {
      warnings.push_back(fmt::format("{}; its tensors were passed over", error.what()));
    } catch (const std::exception&) {
      warnings.push_back(fmt::format("{} is damaged, or not opscope's; its tensors were passed over", file.string()));
    }
  }
}

void SavedTensors::add_file(const fs::path& file) {
  ops_.insert(leading_id(file.filename()));
  std::uint64_t data_start = 0;
  const json header = read_header(file, data_start);
  const std::uint64_t data_size = fs::file_size(file) - data_start;
  for (const auto& [name, id] : header.at("__metadata__").items()) {
    const json& entry = header.at(name);
    const auto* const type = std::ranges::find(kTypeNames, entry.at("dtype").get<std::string>());
    if (type == std::end(kTypeNames)) throw Error(file.string() + " has an unknown dtype");
    const auto [first, end] = entry.at("data_offsets").get<std::pair<std::uint64_t, std::uint64_t>>();
    if (first > end || end > data_size) throw Error(file.string() + " is cut short");
    const WholeTensor tensor{name, leading_id(id.get<std::string>()), static_cast<DType>(type - kTypeNames),
                             entry.at("shape").get<std::vector<std::int64_t>>()};
    auto size = static_cast<double>(traits(tensor.dtype).bytes);
    for (const std::int64_t length : tensor.shape) size *= static_cast<double>(std::max<std::int64_t>(length, 0));
    if (size != static_cast<double>(end - first))
      throw Error(file.string() + " has a shape that its data does not fill");
    places_.try_emplace(tensor.value, Place{file, data_start + first, end - first, tensor});
  }
}

WholeTensor SavedTensors::load(ValueId value) const {
  const Place& place = places_.at(value);
  WholeTensor tensor = place.tensor;
  tensor.bytes = read_bytes(place.file, place.first_byte, place.size);
  return tensor;
}

}  // namespace opscope
