#pragma once

#include <filesystem>

namespace opscope {

// Where compiled torch adapters are kept.
std::filesystem::path adapter_cache();

// From here on, this process and its children change no file but those of the recording and the adapter's cache.
// With `guards_torch`, a Python that loads torch but not opscope is killed, since it would run the real job.
// Throws Error.
void protect_files(const std::filesystem::path& recording, bool guards_torch);

}  // namespace opscope
