// Seeded damage to real files: each reader gives an answer or an Error, and nothing else.
#include <gtest/gtest.h>

#include <random>

#include "readers.h"

namespace opscope::fuzz {
namespace {

constexpr std::string_view kAwkwardWords[] = {"0",          "-1", "1e999", "NaN",  "99999999999999999999",
                                              "2147483648", "[",  "{",     "\"",   "null",
                                              "\xFF\xFE",   "\r", ": ",    "&a *a"};

std::string mutated(std::string bytes, std::mt19937& random) {
  for (auto changes = 1 + random() % 3; changes > 0 && !bytes.empty(); --changes) {
    const std::size_t place = random() % bytes.size();
    const std::size_t length = 1 + random() % 12;
    const std::size_t digit = std::min(bytes.find_first_of("0123456789", place), bytes.size());
    const std::string_view word = kAwkwardWords[random() % std::size(kAwkwardWords)];
    switch (random() % 8) {
      case 0: bytes.resize(place); break;
      case 1: bytes.erase(place, length); break;
      case 2: bytes.insert(place, bytes.substr(random() % bytes.size(), 8 * length)); break;
      case 3:
      case 4: bytes.replace(digit, bytes.find_first_not_of("0123456789.", digit) - digit, word); break;
      case 5: bytes[place] = static_cast<char>(random() % 8); break;
      default: bytes[place] = static_cast<char>(random());
    }
  }
  return bytes;
}

class DamagedFiles : public testing::TestWithParam<std::size_t> {};

TEST_P(DamagedFiles, AreReadOrRefusedWithAnError) {
  const Reader& reader = readers()[GetParam()];
  const std::vector<std::string> seeds = reader.seeds();
  for (const std::string& seed : seeds) ASSERT_TRUE(feed(reader, seed)) << seed.substr(0, 40);
  std::mt19937 random(1);
  int accepted = 0;
  for (int trial = 0; trial < reader.trials; ++trial)
    accepted += feed(reader, mutated(seeds[random() % seeds.size()], random)) ? 1 : 0;
  EXPECT_GT(accepted, 0);
  EXPECT_LT(accepted, reader.trials);
}

INSTANTIATE_TEST_SUITE_P(, DamagedFiles, testing::Range(std::size_t{0}, readers().size()),
                         [](const auto& test) { return std::string(readers()[test.param].name); });

}  // namespace
}  // namespace opscope::fuzz
