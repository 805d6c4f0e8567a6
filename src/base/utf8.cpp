#include "base/utf8.h"

#include <fmt/core.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/stringbuffer.h>

#include <algorithm>

namespace opscope {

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
  rapidjson::StringBuffer text;
  // The stream reads one unit ahead, and gives zeros after its end.
  while (input.Tell() < bytes.size() || input.Peek() != 0) {
    if (!rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>::Transcode(input, text))
      rapidjson::UTF8<>::Encode(text, 0xFFFD);
  }
  return bytes.assign(text.GetString(), text.GetSize());
}

}  // namespace opscope
