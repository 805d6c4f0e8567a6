#include "readers.h"

#include "base/error.h"
#include "scratch_folder.h"

namespace opscope::fuzz {

std::span<const Reader> readers() {
  static const std::vector<Reader> all = [] {
    std::vector<Reader> joined;
    for (const auto part : {run_readers(), side_file_readers(), message_readers(), plan_readers()})
      joined.insert(joined.end(), part.begin(), part.end());
    return joined;
  }();
  return all;
}

bool feed(const Reader& reader, std::string_view bytes) {
  const ScratchFolder folder;
  try {
    reader.read(folder.path(), bytes);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace opscope::fuzz
