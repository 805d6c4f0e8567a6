// Usage: fuzz_READER [LIBFUZZER OPTION...] CORPUS. The seeds are written into the corpus first.
#include <algorithm>
#include <cstdint>

#include "readers.h"
#include "scratch_folder.h"

namespace {

const opscope::fuzz::Reader& reader() {
  return *std::ranges::find(opscope::fuzz::readers(), OPSCOPE_READER, &opscope::fuzz::Reader::name);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's own names
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  const std::filesystem::path corpus = (*arguments)[*count - 1];
  if (!std::filesystem::is_directory(corpus)) return 0;
  int number = 0;
  for (const std::string& seed : reader().seeds())
    opscope::set_file_bytes(corpus / ("seed-" + std::to_string(++number)), seed);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  opscope::fuzz::feed(reader(), {reinterpret_cast<const char*>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
