// The one place where analyses and importers know ops by name.
#include "ops/op_table.h"

namespace opscope {
namespace {

using enum OpRole;
using enum AutocastRule;
using At = Singularity;

constexpr std::uint32_t kCopies = kElementwise | kKeepsInfSign | kLinear;
constexpr std::uint32_t kFills = kWritesConstant | kKeepsInfSign;
constexpr std::uint32_t kPicks = kSelects | kKeepsInfSign;
constexpr std::uint32_t kJumps = kDiscontinuous | kAmplifies;
constexpr std::uint32_t kAccumulates = kScatters | kAmplifies;
constexpr std::uint32_t kExponentiates = kHasSoftmax | kAmplifies;

// clang-format off
constexpr OpRow kRows[] = {
  // Moving values.
  {"_to_copy", {.role = kCast, .traits = kCopies}, "bfloat16 cast float half to to_copy transfer_dtype type type_as"},
  {"clone", {.role = kClone, .traits = kCopies}},
  {"copy", {.role = kCopy, .traits = kCopies}},
  {"detach", {.role = kDetach}},
  {"_local_scalar_dense", {.role = kReadNumber}},
  {"cat gather index stack tril triu", {.traits = kKeepsInfSign}},
  {"masked_fill where", {.traits = kPicks | kFills | kMasksScores}},
  {"masked_scatter", {.traits = kPicks}},
  {"index_put _index_put_impl", {.traits = kPicks | kAccumulates}},
  {"index_add scatter_add embedding_dense_backward", {.traits = kAccumulates}},
  {"constant_pad_nd fill full full_like index_fill new_full scalar_tensor scatter", {.traits = kFills}},
  {"cat constant_pad_nd copy flip gather index index_copy index_put _index_put_impl index_select masked_fill repeat "
   "repeat_interleave roll scatter slice_scatter stack where", {.traits = kMoves}},
  {"addmm bmm convolution embedding index mm", {.traits = kAppliesWeight}},
  {"embedding _embedding_bag _embedding_bag_forward_only gather index index_select sparse_mask take",
   {.traits = kReadsPart}},
  {"embedding", {.role = kLookup}},
  {"gather index index_select", {.role = kIndex}},
  {"cat stack", {.role = kJoin}},
  {"constant_pad_nd", {.role = kPad}},
  {"roll", {.role = kRoll}},
  {"masked_fill", {.role = kMaskedFill}},
  {"unsqueeze", {.role = kNewAxis}},
  {"clamp clamp_max clamp_min", {.role = kClamp}},
  {"quantized::*", {.traits = kPacksWeight}},
  {"threshold", {.traits = kFills | kJumps}},

  // Arithmetic.
  {"add", {.role = kAdd, .traits = kElementwise | kLinear | kKeepsInfSign | kCommutative | kMasksScores}},
  {"sub rsub", {.role = kSubtract, .traits = kElementwise | kLinear}},
  {"neg", {.role = kNegate, .traits = kLinear}},
  {"mul", {.role = kMultiply, .traits = kElementwise | kLinear | kCommutative}},
  {"ldexp", {.traits = kLinear}},
  {"div", {.role = kDivide, .traits = kElementwise | kLinear | kNormalizes, .singularity = At::kDivision}, "*div*"},
  {"addcdiv", {.role = kAddQuotient, .traits = kElementwise | kNormalizes, .singularity = At::kDivision}},
  {"true_divide", {.traits = kElementwise, .singularity = At::kDivision}},
  {"reciprocal", {.traits = kElementwise, .singularity = At::kDivision, .autocast = kWidens}},
  {"floor_divide fmod remainder", {.traits = kElementwise | kJumps, .singularity = At::kDivision}},
  {"maximum", {.traits = kCommutative | kKeepsInfSign}},
  {"minimum", {.traits = kCommutative}},
  {"sign", {.traits = kJumps | kNormalizes}},
  {"ceil floor frac hardshrink heaviside histc round sgn trunc *quantize*", {.traits = kJumps}},

  // Functions.
  {"exp", {.role = kExponential, .traits = kElementwise | kKeepsInfSign | kAmplifies, .autocast = kWidens}},
  {"expm1", {.role = kExponential, .traits = kElementwise | kKeepsInfSign, .autocast = kWidens}},
  {"exp2", {.role = kExponential, .traits = kElementwise | kKeepsInfSign}},
  {"pow.Scalar", {.role = kPowerOfNumber, .traits = kKeepsInfSign}},
  {"pow", {.traits = kElementwise, .singularity = At::kPower, .autocast = kWidens}},
  {"log log2 log10", {.role = kLogarithm, .traits = kElementwise | kKeepsInfSign, .singularity = At::kLogarithm,
                      .autocast = kWidens}},
  {"log1p", {.traits = kElementwise | kKeepsInfSign, .singularity = At::kLogOnePlus, .autocast = kWidens}},
  {"digamma lgamma xlogy", {.traits = kElementwise, .singularity = At::kLogarithm}},
  {"", {.traits = kLogarithmic}, "log*"},
  {"sqrt", {.traits = kElementwise | kNormalizes, .singularity = At::kRoot}},
  {"rsqrt", {.traits = kElementwise | kNormalizes, .singularity = At::kInverseRoot, .autocast = kWidens}},
  {"acos asin erfinv", {.traits = kElementwise, .singularity = At::kUnitInterval, .autocast = kWidens}},
  {"acosh atanh logit", {.traits = kElementwise, .singularity = At::kUnitInterval}},
  {"cosh sinh", {.traits = kElementwise, .autocast = kWidens}},
  {"cos log sin", {.traits = kAmplifies}},
  {"tan", {.traits = kAmplifies, .autocast = kWidens}},
  {"softplus *upsample_*", {.autocast = kWidens}},

  // Reductions.
  {"sum", {.role = kTotal, .traits = kLinear | kKeepsInfSign | kCancels, .autocast = kWidens}},
  {"mean", {.role = kTotal, .traits = kLinear | kKeepsInfSign | kCancels}},
  {"nansum", {.role = kTotal, .traits = kCancels}},
  {"dot trace", {.traits = kCancels}},
  {"amax max", {.traits = kKeepsInfSign}},
  {"std std_mean var var_mean", {.role = kVariance, .traits = kAmplifies}},
  {"cumprod cumsum", {.traits = kAmplifies, .autocast = kWidens}},
  {"linalg_vector_norm norm", {.name = "norm", .autocast = kWidens}},
  {"dist prod renorm *_cdist* *_pdist*", {.autocast = kWidens}},

  // Products and linear algebra.
  {"bmm mm", {.role = kMatrixProduct, .traits = kCancels, .autocast = kNarrows}},
  {"baddbmm", {.role = kMatrixProduct, .traits = kCancels, .autocast = kNarrows, .bias_input = 0}},
  {"addmm addmv", {.traits = kCancels, .autocast = kNarrows, .bias_input = 0}},
  {"mv", {.traits = kCancels, .autocast = kNarrows}},
  {"addbmm addr _prelu_kernel", {.autocast = kNarrows}},
  {"*eig* *linalg_qr* *svd*", {.traits = kJumps}},
  {"_linalg_eigh _linalg_svd linalg_eig", {.role = kSpectrum}},
  {"*linalg_*", {.traits = kAmplifies}},

  // Layers.
  {"convolution native_batch_norm native_group_norm native_layer_norm", {.bias_input = 2}},
  {"*convolution*", {.traits = kCancels | kAmplifies | kHasCudnnKernel, .autocast = kNarrows}},
  {"*group_norm* *layer_norm*", {.autocast = kWidens}},
  {"*batch_norm*", {.role = kBatchNorm, .traits = kAmplifies, .autocast = kFollowsFirst}},
  {"_cudnn_rnn", {.traits = kHasCudnnKernel}},
  {"*rnn_layer*", {.autocast = kNarrows}},
  {"*lstm* *rnn*", {.traits = kAmplifies}},
  {"_cudnn_rnn cudnn_batch_norm miopen_rnn mkldnn_rnn_layer", {.opaque_slots = "result3"}},
  {"_cudnn_rnn_backward cudnn_batch_norm_backward miopen_rnn_backward mkldnn_rnn_layer_backward",
   {.opaque_slots = "reserve reserveSpace workspace"}},
  {"sigmoid", {.role = kSigmoid}},
  {"_safe_softmax _softmax", {.role = kSoftmax, .autocast = kWidens}},
  {"_log_softmax", {.role = kLogSoftmax, .autocast = kWidens}},
  {"logsumexp", {.role = kLogSoftmax, .traits = kExponentiates | kKeepsInfSign, .autocast = kWidens}},
  {"*scaled_dot_product* opscope::fused_attention", {.role = kFusedAttention, .autocast = kNarrows}},
  // Without dropout the generator's state is never written, and the sums are padded with Inf.
  {"*attention*", {.opaque_slots = "debug_attn_mask log_sumexp logsumexp philox_offset philox_seed rng_state "
                                   "softmax_logsumexp unused"}},
  {"*attention* *softmax* *transformer*", {.traits = kExponentiates}},
  {"*_backward*", {.traits = kAmplifies}},

  // Losses and updates.
  {"nll_loss*", {.role = kNllLoss}},
  {"binary_cross_entropy_with_logits", {.role = kLogitLoss}},
  {"_ctc_loss", {.role = kCtcLoss}},
  {"*_loss*", {.traits = kCancels, .autocast = kWidens}},
  {"*cross_entropy*", {.autocast = kWidens}},
  {"_fused_adagrad _fused_adam _fused_adamw", {.role = kOptimizerUpdate, .traits = kPairsItems | kNormalizes}},
  {"_fused_sgd", {.role = kOptimizerUpdate, .traits = kPairsItems},
   "adadelta adagrad adam adamax adamw asgd fused_adam lamb lars_momentum merged_adam merged_momentum momentum nadam "
   "radam rmsprop rprop sgd"},
  {"_amp_foreach_non_finite_check_and_unscale", {.role = kLossScaling, .traits = kPairsItems}, "*unscale*"},
  {"_amp_update_scale", {.role = kLossScaling}, "*update_loss_scaling* *update_scale*"},
  {"", {.role = kScale}, "scale"},

  // Collectives and compiled code.
  {"c10d::send* _c10d_functional::isend", {.role = kSend}},
  {"c10d::recv* _c10d_functional::irecv", {.role = kReceive}},
  {"_c10d_functional::batch_p2p_ops", {.role = kSend, .traits = kPairsItems}},
  {"c10d::allreduce _c10d_functional::all_reduce", {.name = "allreduce", .traits = kSameSizeOnAllRanks}},
  {"c10d::broadcast _c10d_functional::broadcast", {.traits = kSameSizeOnAllRanks}},
  {"_c10d_functional::* _c10d_functional_autograd::*", {.traits = kFunctional}},
  {"compiled::region", {.role = kCompiled}},

  // Sources of values.
  {"", {.traits = kAllocates}, "empty* new_empty*"},
  {"", {.traits = kDraws}, "bernoulli* dropout* exponential* gaussian* multinomial* normal rand* truncated_gaussian* uniform*"},
};
// clang-format on

}  // namespace

std::span<const OpRow> op_table() { return kRows; }

}  // namespace opscope
