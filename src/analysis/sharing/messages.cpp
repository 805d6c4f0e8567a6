#include "analysis/sharing/messages.h"

#include <array>
#include <bit>
#include <map>
#include <memory>
#include <type_traits>
#include <utility>
#include <variant>

#include "analysis/sharing/coherence.h"
#include "analysis/sharing/fields.h"
#include "trace/decoder.h"
#include "trace/encoder.h"

namespace opscope::sharing {
namespace {

// The compiler spells a value that no enumerator has as a cast.
template <auto Value>
constexpr bool is_enumerator() {
  return std::string_view(__PRETTY_FUNCTION__).find("= (") == std::string_view::npos;
}

template <class Enum, std::uint8_t Count = 0>
constexpr std::uint64_t enumerator_count() {
  if constexpr (is_enumerator<std::bit_cast<Enum>(Count)>()) {
    return enumerator_count<Enum, Count + 1>();
  } else {
    return Count;
  }
}

template <class Type, template <class...> class Template>
constexpr bool kIsA = false;
template <template <class...> class Template, class... Items>
constexpr bool kIsA<Template<Items...>, Template> = true;

template <class Type>
constexpr bool kIsKnown =
    std::is_scalar_v<Type> || kIsA<Type, std::basic_string> || requires(Type& all) { fields_of(all); };

// One walk over a message serves both ways. Writing leaves the message as it is, and reading fills an empty one.
class Codec {
 public:
  Codec() = default;
  explicit Codec(std::string_view bytes) : reads_(true), in_(bytes) {}

  bool is_at_end() const { return in_.at_end(); }
  std::string bytes() && { return std::move(out_); }

  template <class Type>
  void pass(Type& value) {
    if constexpr (std::is_enum_v<Type>) {
      value = static_cast<Type>(number(static_cast<std::uint64_t>(value), enumerator_count<Type>() - 1));
    } else if constexpr (std::is_integral_v<Type>) {
      value = static_cast<Type>(number(static_cast<std::uint64_t>(value)));
    } else if constexpr (std::is_floating_point_v<Type>) {
      value = static_cast<Type>(std::bit_cast<double>(number(std::bit_cast<std::uint64_t>(double{value}))));
    } else if constexpr (kIsA<Type, std::optional>) {
      if (number(value.has_value()) != 0) pass(value ? *value : value.emplace());
    } else if constexpr (requires { std::tuple_size<Type>::value; }) {
      std::apply([&](auto&... item) { (pass(item), ...); }, value);
    } else if constexpr (requires { value.clear(); }) {
      pass_items(value);
    } else {
      auto members = fields_of(value);
      pass(members);
      if constexpr (requires { is_coherent(value); }) {
        if (reads_ && !is_coherent(value)) throw Error("its parts do not fit together");
      }
    }
  }

  void pass(std::string& text) {
    const std::uint64_t size = number(text.size());
    if (reads_) {
      text = in_.take(size);
    } else {
      out_ += text;
    }
  }

  template <class... Kinds>
  void pass(std::variant<Kinds...>& value) {
    const std::uint64_t kind = number(value.index(), sizeof...(Kinds) - 1);
    std::uint64_t position = 0;
    ((position++ == kind ? pass_kind<Kinds>(value) : void()), ...);
  }

  // What was one object stays one, since calls are compared by their place's address.
  template <class Item>
  void pass(std::shared_ptr<const Item>& pointer) {
    auto& known = std::get<std::vector<std::shared_ptr<const Item>>>(shared_);
    const auto position = static_cast<std::uint64_t>(std::ranges::find(known, pointer) - known.begin());
    const std::uint64_t id = number(position, known.size());
    if (id == known.size()) {
      Item item = pointer ? *pointer : Item{};
      known.push_back(pointer);
      // A story holds no other, so this goes no deeper.
      pass(item);
      if (reads_) known[id] = std::make_shared<const Item>(std::move(item));
    }
    pointer = known[id];
  }

 private:
  std::uint64_t number(std::uint64_t own, std::uint64_t highest = ~std::uint64_t{0}) {
    if (reads_) {
      own = in_.get<std::uint64_t>();
    } else {
      std::array<char, Encoder::kLongestVarint> digits{};
      out_.append(digits.data(), Encoder::write(digits.data(), own));
    }
    if (own > highest) throw Error("it has an unknown code");
    return own;
  }

  template <class Kind, class Variant>
  void pass_kind(Variant& value) {
    if constexpr (kIsKnown<Kind>) {
      pass(reads_ ? value.template emplace<Kind>() : std::get<Kind>(value));
    } else {
      throw Error("it has a kind of finding that no single process makes");
    }
  }

  // The count is not trusted with memory: each item must bring its bytes.
  template <class List>
  void pass_items(List& list) {
    auto next = list.begin();
    for (std::uint64_t left = number(list.size()); left != 0; --left) {
      auto item = reads_ ? typename ItemOf<List>::type{} : typename ItemOf<List>::type(*next++);
      pass(item);
      if (reads_) list.insert(list.end(), std::move(item));
    }
  }

  template <class List>
  struct ItemOf : std::type_identity<typename List::value_type> {};
  template <class Key, class Item>
  struct ItemOf<std::map<Key, Item>> : std::type_identity<std::pair<Key, Item>> {};

  bool reads_ = false;
  Decoder in_{""};
  std::string out_;
  // The first of each stands for none.
  std::tuple<std::vector<std::shared_ptr<const OpPlace>>, std::vector<std::shared_ptr<const Finding>>> shared_{1, 1};
};

}  // namespace

template <class Message>
std::string encode(Message message) {
  Codec codec;
  codec.pass(message);
  return std::move(codec).bytes();
}

template <class Message>
Message decode(std::string_view bytes) {
  Message message;
  Codec codec(bytes);
  codec.pass(message);
  if (!codec.is_at_end()) throw Error("it is longer than its contents");
  return message;
}

template std::string encode(Offer);
template std::string encode(Share);
template std::string encode(Answer);
template Offer decode(std::string_view);
template Share decode(std::string_view);
template Answer decode(std::string_view);

}  // namespace opscope::sharing
