#include "trace/saved_tensors.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/file_descriptor.h"
#include "base/files.h"
#include "base/numbers.h"
#include "base/selection.h"

namespace opscope {
namespace {
namespace fs = std::filesystem;

std::vector<fs::path> list_files(const fs::path& process_folder) {
  std::vector<fs::path> files;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(tensor_folder(process_folder), absent)) {
    if (entry.path().extension() == ".safetensors") files.push_back(entry.path());
  }
  return files;
}

// 0 if there is none.
ValueId value_of(const safetensors::Header& header, const safetensors::Entry& entry) {
  const auto id = header.metadata.find(entry.name);
  return id == header.metadata.end() ? 0 : leading_number<ValueId>(id->second).value_or(0);
}

// The user's own may have such a name, but no value's id for each tensor.
bool has_value_ids(const safetensors::Header& header) {
  return !header.entries.empty() && header.entries.size() == header.metadata.size() &&
         std::ranges::all_of(header.entries, [&](const auto& entry) { return value_of(header, entry) != 0; });
}

bool is_own_tensor_file(const fs::path& file) {
  try {
    return is_saved_tensors_name(file) && has_value_ids(safetensors::read_header(file));
  } catch (const Error&) {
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

int write_whole_tensors(const fs::path& file, std::span<const WholeTensor> tensors) {
  safetensors::Header header;
  for (const WholeTensor& tensor : tensors) {
    header.entries.push_back({tensor.name, tensor.dtype, tensor.shape, tensor.bytes.size()});
    header.metadata[tensor.name] = std::to_string(tensor.value);
  }
  const FileDescriptor out(::open(file.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, safetensors::kOwnerOnly));
  int error = out.is_open() ? write_all(out.get(), safetensors::encode(header)) : errno;
  for (const WholeTensor& tensor : tensors) error = error != 0 ? error : write_all(out.get(), tensor.bytes);
  if (error != 0) ::unlink(file.c_str());
  return error;
}

void save_tensors(const fs::path& process_folder, OpId op, std::string_view op_name,
                  std::span<const WholeTensor> tensors) {
  std::string name(short_op_name(op_name).substr(0, 100));
  std::ranges::replace_if(name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  const fs::path file = tensor_folder(process_folder) / fmt::format("{:08}-{}.safetensors", op, name);
  std::error_code ignored;
  fs::create_directory(file.parent_path(), ignored);
  if (const int error = write_whole_tensors(file, tensors))
    throw system_failure("cannot write " + file.string(), error);
}

void delete_saved_tensors(const fs::path& process_folder) {
  for (const fs::path& file : list_files(process_folder)) {
    if (is_own_tensor_file(file)) fs::remove(file);
  }
  ::rmdir(tensor_folder(process_folder).c_str());
}

SavedTensors::SavedTensors(const fs::path& process_folder, std::vector<std::string>& warnings) {
  for (const fs::path& file : list_files(process_folder)) {
    try {
      add_file(file);
    } catch (const Error& error) {
      warnings.push_back(fmt::format("{}; its tensors were passed over", error.what()));
    }
  }
}

void SavedTensors::add_file(const fs::path& file) {
  const auto op = leading_number<OpId>(file.filename().string());
  if (op) ops_.insert(*op);
  const safetensors::Header header = safetensors::read_header(file);
  if (!op || !has_value_ids(header)) throw Error(file.string() + " is damaged, or not opscope's");
  for (const safetensors::Entry& entry : header.entries)
    places_.try_emplace(value_of(header, entry), Place{file, entry});
}

WholeTensor SavedTensors::load(ValueId value) const {
  const auto& [file, entry] = places_.at(value);
  WholeTensor tensor{entry.name, value, entry.dtype, entry.shape, std::string(entry.size, '\0')};
  safetensors::read_tensor(file, entry, tensor.bytes);
  return tensor;
}

}  // namespace opscope
