#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <memory_resource>
#include <span>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "base/error.h"

namespace opscope {

// Bytes that passed their checksum and still make no sense.
class MalformedRecord : public Error {
 public:
  using Error::Error;
};

// Reads what Encoder wrote, and throws MalformedRecord rather than read past the end.
class Decoder {
 public:
  // Texts and lists are copied into the arena, so that they outlive the bytes.
  explicit Decoder(std::string_view bytes, std::pmr::memory_resource* arena = std::pmr::null_memory_resource())
      : rest_(bytes), arena_(arena) {}

  bool at_end() const { return rest_.empty(); }

  std::string_view take(std::size_t count) {
    if (count > rest_.size()) refuse("a record is shorter than its fields");
    const auto taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <class T>
  T fixed() {
    T value;
    const auto bytes = take(sizeof value);
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  template <class T>
  T get() {
    T value{};
    read(value);
    return value;
  }

  // Fields that a later version appended are left unread, and those that an earlier one lacked keep their defaults.
  template <class Record>
  Record record() {
    Record result;
    std::apply([&](auto&... field) { ((at_end() ? void() : read(field)), ...); }, Record::fields(result));
    return result;
  }

 private:
  // Out of line, so that the readers are small enough to be inlined.
  [[noreturn, gnu::noinline]] static void refuse(const char* problem) { throw MalformedRecord(problem); }

  template <std::unsigned_integral T>
  void read(T& number) {
    std::uint64_t sum = 0;
    const std::size_t most = std::min<std::size_t>(rest_.size(), 10);
    for (std::size_t i = 0; i < most; ++i) {
      const auto byte = static_cast<std::uint8_t>(rest_[i]);
      sum |= std::uint64_t{byte & 0x7FU} << (7 * i);
      if (byte >= 0x80) continue;
      if (sum > std::numeric_limits<T>::max()) refuse("a number is out of range");
      rest_.remove_prefix(i + 1);
      number = static_cast<T>(sum);
      return;
    }
    refuse(most == 10 ? "a number is too long" : "a record is shorter than its fields");
  }

  void read(std::int64_t& number) {
    const auto folded = get<std::uint64_t>();
    number = static_cast<std::int64_t>((folded >> 1) ^ (0 - (folded & 1)));
  }

  void read(std::string_view& text) {
    const auto bytes = take(get<std::size_t>());
    if (bytes.empty()) return;
    auto* const copy = static_cast<char*>(arena_->allocate(bytes.size(), 1));
    std::ranges::copy(bytes, copy);
    text = {copy, bytes.size()};
  }

  template <class T>
  void read(std::span<const T>& items) {
    const auto count = get<std::size_t>();
    if (count > rest_.size()) refuse("a list is longer than its record");
    if (count == 0) return;
    auto* const first = static_cast<T*>(arena_->allocate(count * sizeof(T), alignof(T)));
    for (std::size_t i = 0; i < count; ++i) std::construct_at(first + i, get<T>());
    items = {first, count};
  }

  template <class T>
  void read(T& value)
    requires std::is_enum_v<T>
  {
    value = static_cast<T>(get<std::underlying_type_t<T>>());
    if (value > highest(value)) refuse("a record has an unknown code");
  }

  template <class T>
  void read(T& part)
    requires requires { T::fields(part); }
  {
    std::apply([&](auto&... field) { (read(field), ...); }, T::fields(part));
  }

  std::string_view rest_;
  std::pmr::memory_resource* arena_;
};

}  // namespace opscope
