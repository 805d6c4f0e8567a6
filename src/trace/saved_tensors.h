// Whole tensors beside a trace, in a safetensors file for each op: DIR/rank-0/tensors/00000123-addmm.safetensors
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "trace/records.h"
#include "trace/safetensors.h"

namespace opscope {

// Saved complex numbers are pairs of real ones, in one more dimension.
struct WholeTensor {
  std::string name;  // "in.self", "out.result", "in.tensors.2"
  ValueId value = 0;
  DType dtype = DType::kOther;
  std::vector<std::int64_t> shape;
  std::string bytes;
};

// For its owner alone. Returns 0, or the number of the error and then leaves no file.
[[nodiscard]] int write_whole_tensors(const std::filesystem::path& file, std::span<const WholeTensor> tensors);

// Throws Error if it cannot, and then leaves no file.
void save_tensors(const std::filesystem::path& process_folder, OpId op, std::string_view op_name,
                  std::span<const WholeTensor> tensors);

std::filesystem::path tensor_folder(const std::filesystem::path& process_folder);
bool is_saved_tensors_name(const std::filesystem::path& file);

// Only those that opscope has saved.
void delete_saved_tensors(const std::filesystem::path& process_folder);

class SavedTensors {
 public:
  // Files that cannot be read are named in `warnings` and passed over.
  SavedTensors(const std::filesystem::path& process_folder, std::vector<std::string>& warnings);

  bool empty() const { return places_.empty(); }
  bool contains(ValueId value) const { return places_.contains(value); }
  bool has_op(OpId op) const { return ops_.contains(op); }

  // Throws Error if its file has changed.
  WholeTensor load(ValueId value) const;

 private:
  struct Place {
    std::filesystem::path file;
    safetensors::Entry entry;
  };

  void add_file(const std::filesystem::path& file);

  std::unordered_map<ValueId, Place> places_;
  std::unordered_set<OpId> ops_;
};

}  // namespace opscope
