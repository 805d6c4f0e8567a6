#include "ops/op_meaning.h"

#include <gtest/gtest.h>

namespace opscope {
namespace {

TEST(OpMeaning, IsTheSameForEveryFormOfAnOp) {
  for (const char* form : {"aten::div.Tensor", "aten::div_.Scalar", "aten::div.out", "aten::_foreach_div_.List"}) {
    const OpMeaning meaning = meaning_of(form);
    EXPECT_EQ(meaning.name, "div") << form;
    EXPECT_EQ(meaning.role, OpRole::kDivide) << form;
    EXPECT_EQ(meaning.singularity, Singularity::kDivision) << form;
  }
  EXPECT_EQ(meaning_of("aten::_foreach_norm.Scalar").name, meaning_of("aten::linalg_vector_norm").name);
}

TEST(OpMeaning, KnowsWhichOpsPairTheItemsOfTheirLists) {
  EXPECT_TRUE(meaning_of("aten::_foreach_add_.List").has(kPairsItems));
  EXPECT_TRUE(meaning_of("aten::_fused_adamw_").has(kPairsItems));
  EXPECT_FALSE(meaning_of("aten::cat").has(kPairsItems));
  EXPECT_FALSE(meaning_of("aten::_fused_rms_norm").has(kPairsItems));
}

TEST(OpMeaning, AnOverloadMayHaveItsOwn) {
  EXPECT_TRUE(meaning_of("aten::pow.Scalar").is_exponential());
  EXPECT_FALSE(meaning_of("aten::pow.Tensor_Scalar").is_exponential());
  EXPECT_EQ(meaning_of("aten::pow.Scalar").singularity, Singularity::kPower);
}

TEST(OpMeaning, GathersWhatItsNameAndItsFamiliesSay) {
  const OpMeaning convolution = meaning_of("aten::convolution");
  EXPECT_EQ(convolution.bias_input, 2);
  EXPECT_EQ(convolution.autocast, AutocastRule::kNarrows);
  EXPECT_TRUE(convolution.has(kCancels));

  const OpMeaning attention = meaning_of("aten::_scaled_dot_product_efficient_attention");
  EXPECT_EQ(attention.role, OpRole::kFusedAttention);
  EXPECT_TRUE(attention.has(kHasSoftmax));
  EXPECT_TRUE(attention.is_opaque("philox_seed"));
  EXPECT_FALSE(attention.is_opaque("output"));
}

TEST(OpMeaning, AutocastLeavesInPlaceAndListFormsAlone) {
  EXPECT_EQ(meaning_of("aten::exp").autocast, AutocastRule::kWidens);
  EXPECT_EQ(meaning_of("aten::exp_").autocast, AutocastRule::kFollowsFirst);
  EXPECT_EQ(meaning_of("aten::_foreach_exp").autocast, AutocastRule::kPromotes);
}

TEST(OpMeaning, TheNameOfALibrarysOpSaysNothing) {
  for (const char* name : {"mine::log", "mine::flash_attention", "mine::batch_norm", "mine::send"}) {
    const OpMeaning meaning = meaning_of(name);
    EXPECT_EQ(meaning.role, OpRole::kOther) << name;
    EXPECT_EQ(meaning.traits, kAmplifies) << name;
    EXPECT_EQ(meaning.singularity, Singularity::kNone) << name;
  }
}

TEST(OpMeaning, BothKindsOfAllReduceHaveOneName) {
  const OpMeaning functional = meaning_of("_c10d_functional::all_reduce");
  EXPECT_EQ(functional.name, meaning_of("c10d::allreduce_").name);
  EXPECT_TRUE(functional.has(kFunctional));
  EXPECT_TRUE(functional.has(kSameSizeOnAllRanks));
}

TEST(OpMeaning, KnowsOtherToolsNames) {
  EXPECT_EQ(meaning_of_foreign("Tensor::__add__").role, OpRole::kAdd);
  EXPECT_EQ(meaning_of_foreign("Tensor::__truediv__").role, OpRole::kDivide);
  EXPECT_EQ(meaning_of_foreign("adamw_").role, OpRole::kOptimizerUpdate);
  EXPECT_EQ(meaning_of_foreign("check_finite_and_unscale_").role, OpRole::kLossScaling);
  EXPECT_EQ(meaning_of_foreign("aten::_to_copy").role, OpRole::kCast);

  const OpMeaning backward = meaning_of_foreign("cast_grad");
  EXPECT_EQ(backward.role, OpRole::kCast);
  EXPECT_TRUE(backward.has(kGradientOf));
  EXPECT_NE(backward.name, meaning_of_foreign("cast").name);
}

}  // namespace
}  // namespace opscope
