#include <gtest/gtest.h>

#include "base/error.h"
#include "base/files.h"
#include "base/numbers.h"
#include "base/op_pattern.h"
#include "base/selection.h"
#include "base/sizes.h"
#include "base/strings.h"
#include "base/suggest.h"
#include "base/utf8.h"

namespace opscope {
namespace {

TEST(StepRange, ReadsLikeAPythonSlice) {
  EXPECT_EQ(StepRange::parse("7").text(), "7:8");
  EXPECT_EQ(StepRange::parse("10:20").text(), "10:20");
  EXPECT_EQ(StepRange::parse(":20").text(), "0:20");
  EXPECT_EQ(StepRange::parse("10:").text(), "10:");
  EXPECT_TRUE(StepRange::parse(":").is_everything());
  for (const char* bad : {"", "-1", "3:3", "5:2", "1:2:3", "1.5", "x", "18446744073709551615"}) {
    EXPECT_THROW(StepRange::parse(bad), Error) << bad;
  }
}

TEST(Numbers, AreReadWholeOrFromTheStart) {
  EXPECT_EQ(parse_number<int>("-12"), -12);
  EXPECT_EQ(parse_number<double>("1e-3"), 1e-3);
  for (const char* bad : {"", " 1", "1 ", "1.5", "-1", "256"}) EXPECT_FALSE(parse_number<std::uint8_t>(bad)) << bad;
  std::string_view text = "1.5GB";
  EXPECT_EQ(take_number<double>(text), 1.5);
  EXPECT_FALSE(take_number<double>(text));
  EXPECT_EQ(text, "GB");
}

TEST(Text, IsDecodedAsItWasSaved) {
  using namespace std::string_literals;
  const std::string clean = "a=\xF0\x9F\x99\x82\0\xC3\xA9"s;
  const std::string little = "a\0=\0\x3D\xD8\x42\xDE\0\0\xE9\0"s;
  const std::string big = "\0a\0=\xD8\x3D\xDE\x42\0\0\0\xE9"s;
  for (const std::string& saved : {clean, "\xEF\xBB\xBF" + clean, little, "\xFF\xFE" + little, big, "\xFE\xFF" + big})
    EXPECT_EQ(decoded_text(saved), clean);
  EXPECT_EQ(decoded_text(""), "");
  EXPECT_EQ(decoded_text("caf\xE9"), "caf\xE9");
  EXPECT_EQ(decoded_text(little.substr(0, 6)), "a=\xEF\xBF\xBD");
}

TEST(Text, WhatIsNoCharacterIsEscaped) {
  EXPECT_EQ(valid_utf8("\xC3\xA9\xE9 \xC0\x80 \xED\xA0\x80 \xEF\xBF\xBF \xE2\x82"),
            "\xC3\xA9"
            R"(\xe9 \xc0\x80 \xed\xa0\x80 \xef\xbf\xbf \xe2\x82)");
  EXPECT_EQ(xml_escaped(R"(<a b="&lt;">)"), "&lt;a b=&quot;&amp;lt;&quot;&gt;");
}

TEST(Files, AreReadWithoutASizeAndUpToALimit) {
  EXPECT_TRUE(contains(read_file("/proc/self/status"), "\nPPid:"));
  EXPECT_EQ(read_file("/dev/zero", 40000).size(), 40000);
  EXPECT_FALSE(try_read_file("/proc/self"));
  EXPECT_THROW(read_file("/proc/self/absent"), Error);
}

TEST(OpPattern, EveryTermMustFit) {
  const OpNames::Line stack[] = {{"/site/torch/linear.py", 7}, {"/home/a@b/model[1].py", 40}};
  const OpNames names{"aten::addmm", "layers.3.up", "Model", stack};
  for (const char* pattern : {"addmm", "layers.3", "Model", "linear.py:7", "torch/*.py:7", "*mm@layers.*@model*:40"})
    EXPECT_TRUE(OpPattern(pattern).matches(names)) << pattern;
  for (const char* pattern : {"mm", "layers.30", "inear.py:7", "linear.py:40", "linear.py", "addmm@layers.2"})
    EXPECT_FALSE(OpPattern(pattern).matches(names)) << pattern;
  EXPECT_TRUE(OpPattern(literal_term("a@b/model[1].py:40")).matches(names));
  for (const char* bad : {"", "@", "addmm@", "a@@b"}) EXPECT_THROW(OpPattern{bad}, Error) << bad;
}

TEST(NameFilter, AnOpAnswersToItsShorterNames) {
  for (const char* pattern : {"add", "aten::add", "add.Tensor", "aten::add.Tensor", "a*"}) {
    EXPECT_TRUE((NameFilter{.only = {pattern}}.admits_op("aten::add.Tensor"))) << pattern;
    EXPECT_FALSE((NameFilter{.skip = {pattern}}.admits_op("aten::add.Tensor"))) << pattern;
  }
  EXPECT_FALSE((NameFilter{.only = {"add"}}.admits_op("aten::addmm")));
}

TEST(NameFilter, AModuleAnswersToThoseAboveIt) {
  const NameFilter filter{.only = {"layers.1", "Critic"}, .skip = {"*.norm"}};
  EXPECT_TRUE(filter.admits_module("layers.1.mlp"));
  EXPECT_TRUE(filter.admits_module("head", "Critic"));
  EXPECT_FALSE(filter.admits_module("layers.10"));
  EXPECT_FALSE(filter.admits_module("layers.1.norm.scale"));
  EXPECT_FALSE(filter.admits_module(""));
}

TEST(Sizes, AreReadAsPeopleWriteThem) {
  EXPECT_EQ(parse_size("4096"), 4096U);
  EXPECT_EQ(parse_size("500MB"), 500'000'000U);
  EXPECT_EQ(parse_size("1.5 gib"), 3U << 29);
  EXPECT_EQ(parse_size("2G"), 2ULL << 30);
  for (const char* bad : {"", "GB", "-1GB", "0", "1 parsec", "nan", "1e30", "1,5GB"})
    EXPECT_THROW(parse_size(bad), Error) << bad;
  EXPECT_EQ(size_text(3U << 29), "1.5 GiB");
  EXPECT_EQ(size_text(1023U << 10), "0.999 MiB");
}

TEST(Suggest, OffersTheNearestWordOrElseAll) {
  const std::string_view words[] = {"run", "diagnose"};
  EXPECT_EQ(suggest("Diagnoze", words), "did you mean 'diagnose'?");
  EXPECT_EQ(suggest("frobnicate", words), "choose from run, diagnose");
}

}  // namespace
}  // namespace opscope
