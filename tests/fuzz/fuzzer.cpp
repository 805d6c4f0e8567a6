// Usage: OPSCOPE_READER=NAME fuzzer [LIBFUZZER OPTION...] CORPUS. The seeds are written into the corpus first.
// Without a name, it lists the readers.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <iostream>

#include "readers.h"
#include "scratch_folder.h"

namespace {

const opscope::fuzz::Reader* chosen = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's own names
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  const char* const name = std::getenv("OPSCOPE_READER");
  const auto all = opscope::fuzz::readers();
  const auto found = std::ranges::find(all, name == nullptr ? "" : name, &opscope::fuzz::Reader::name);
  if (found == all.end()) {
    for (const opscope::fuzz::Reader& reader : all) std::cout << reader.name << '\n';
    std::exit(name == nullptr ? 0 : 2);
  }
  chosen = &*found;
  const std::filesystem::path corpus = (*arguments)[*count - 1];
  if (!std::filesystem::is_directory(corpus)) return 0;
  int number = 0;
  for (const std::string& seed : chosen->seeds())
    opscope::set_file_bytes(corpus / ("seed-" + std::to_string(++number)), seed);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  opscope::fuzz::feed(*chosen, {reinterpret_cast<const char*>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
