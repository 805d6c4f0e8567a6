#include "base/utf8.h"

#include <fmt/core.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>

#include <algorithm>

#include "base/strings.h"

namespace opscope {
namespace {

// RapidJSON's own buffer adds to a null pointer as it first grows.
struct StringSink {
  using Ch = char;
  std::string bytes;
  void Put(char byte) { bytes += byte; }  // NOLINT(readability-identifier-naming): RapidJSON's name
};

}  // namespace

std::size_t character_size(std::string_view text) {
  rapidjson::MemoryStream bytes(text.data(), text.size());
  unsigned code = 0;
  return rapidjson::UTF8<>::Decode(bytes, &code) && code != 0xFFFE && code != 0xFFFF ? bytes.Tell() : 0;
}

std::string valid_utf8(std::string_view text) {
  std::string valid;
  valid.reserve(text.size());
  while (!text.empty()) {
    const std::size_t size = character_size(text);
    if (size == 0) valid += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    valid += text.substr(0, size);
    text.remove_prefix(std::max<std::size_t>(size, 1));
  }
  return valid;
}

// ICU would do this too, but adds 33 MB to the wheel's libraries. RapidJSON is only headers.
std::string decoded_text(std::string bytes) {
  rapidjson::MemoryStream stream(bytes.data(), bytes.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> input(stream);
  if (input.GetType() == rapidjson::kUTF8) {
    if (input.HasBOM()) bytes.erase(0, 3);
    return bytes;
  }
  StringSink text;
  // The stream reads one unit ahead, and gives zeros after its end.
  while (input.Tell() < bytes.size() || input.Peek() != 0) {
    if (!rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>::Transcode(input, text))
      rapidjson::UTF8<>::Encode(text, 0xFFFD);
  }
  return std::move(text.bytes);
}

std::string with_plain_spaces(std::string text) {
  for (const std::string_view space : {"\u00A0", "\u2007", "\u202F"}) {
    if (contains(text, space)) text = replaced(text, space, " ");
  }
  for (const std::string_view nothing : {"\u200B", "\uFEFF"}) {
    if (contains(text, nothing)) text = replaced(text, nothing, "");
  }
  return text;
}

}  // namespace opscope
