#pragma once

#include <algorithm>
#include <bit>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

namespace opscope {

static_assert(std::endian::native == std::endian::little, "fixed-width fields are copied as they lie in memory");

// Turns records into bytes; Decoder is its twin. The buffer is kept from one use to the next.
class Encoder {
 public:
  std::string_view bytes() const { return {buffer_.data(), size_}; }
  void clear() { size_ = 0; }

  // A type byte, the length of the rest, and the fields.
  template <class Record>
  void put_record(const Record& record) {
    char* const start = reserve(1 + kLongestVarint + most_bytes(record));
    *start = static_cast<char>(Record::kType);
    // Nearly every length fits two bytes, so the fields are written after those and seldom moved.
    char* const body = start + 3;
    const auto length = static_cast<std::size_t>(write(body, record) - body);
    if (length < (1U << 14)) {
      start[1] = static_cast<char>(length | 0x80);
      start[2] = static_cast<char>(length >> 7);
      size_ += 3 + length;
      return;
    }
    char prefix[kLongestVarint];
    const auto prefix_size = static_cast<std::size_t>(write(prefix, length) - prefix);
    std::memmove(start + 1 + prefix_size, body, length);
    std::memcpy(start + 1, prefix, prefix_size);
    size_ += 1 + prefix_size + length;
  }

  static constexpr std::size_t kLongestVarint = 10;

  template <std::unsigned_integral T>
  static char* write(char* out, T number) {
    std::uint64_t rest = number;
    for (; rest >= 0x80; rest >>= 7) *out++ = static_cast<char>(rest | 0x80);
    *out++ = static_cast<char>(rest);
    return out;
  }

  static char* write(char* out, std::int64_t number) {
    return write(out, (static_cast<std::uint64_t>(number) << 1) ^ static_cast<std::uint64_t>(number >> 63));
  }

  template <class T>
  static char* write_fixed(char* out, const T& value) {
    std::memcpy(out, &value, sizeof value);
    return out + sizeof value;
  }

 private:
  static char* write(char* out, std::string_view text) {
    return std::copy(text.begin(), text.end(), write(out, text.size()));
  }

  template <class T>
  static char* write(char* out, std::span<const T> items) {
    out = write(out, items.size());
    for (const T& item : items) out = write(out, item);
    return out;
  }

  template <class T>
  static char* write(char* out, const T& value)
    requires std::is_enum_v<T>
  {
    return write(out, static_cast<std::underlying_type_t<T>>(value));
  }

  template <class T>
  static char* write(char* out, const T& record)
    requires requires { T::fields(record); }
  {
    std::apply([&](const auto&... field) { ((out = write(out, field)), ...); }, T::fields(record));
    return out;
  }

  template <class T>
  static std::size_t most_bytes(const T& value) {
    if constexpr (std::is_same_v<T, std::string_view>) {
      return kLongestVarint + value.size();
    } else if constexpr (requires { value.size(); }) {
      // The items of a list have no lists of their own, so all are bounded alike.
      return kLongestVarint + value.size() * most_bytes(typename T::value_type{});
    } else if constexpr (requires { T::fields(value); }) {
      return std::apply([](const auto&... field) { return (std::size_t{0} + ... + most_bytes(field)); },
                        T::fields(value));
    } else {
      return kLongestVarint;
    }
  }

  char* reserve(std::size_t extra) {
    if (size_ + extra > buffer_.size()) buffer_.resize(2 * (size_ + extra));
    return buffer_.data() + size_;
  }

  std::vector<char> buffer_;
  std::size_t size_ = 0;
};

}  // namespace opscope
