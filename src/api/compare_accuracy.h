#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace opscope {

// Does the job of Paddle's function of this name: writes the table, and returns the verdict as text.
// Without a candidate it lists the reference alone. A loss scale of 1 leaves it to be found. Throws Error.
std::string compare_accuracy(const std::filesystem::path& reference,
                             const std::optional<std::filesystem::path>& candidate, const std::filesystem::path& table,
                             double loss_scale, bool with_tensors);

}  // namespace opscope
