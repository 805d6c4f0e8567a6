// Megatron-LM's arguments, alone or in the shell script that launches it.
#include <algorithm>
#include <cctype>

#include "plan/format.h"
#include "plan/input/text.h"
#include "plan/model/job.h"

namespace opscope::plan {
namespace {

// The words of a line, without its comment. Quotes only join words that start no option, so that ARGS="--a 1" opens up.
std::vector<std::string> words_of(std::string line) {
  if (const std::size_t hash = (" " + line).find(" #"); hash != std::string::npos) line.resize(hash);
  for (const std::string_view gap : {"\t", "\\", "=(", "=\"--", "\"", "'"}) {
    line = replaced(line, gap, gap == "=\"--" ? " --" : gap == "\"" || gap == "'" ? "" : " ");
  }
  std::vector<std::string> words = split(line, ' ');
  std::erase(words, "");
  return words;
}

// $NAME and ${NAME}, for a NAME that the script sets to one word. Anything else stays, and is refused if it is needed.
std::string expanded(const std::string& word, const Settings& variables) {
  if (!word.starts_with('$')) return word;
  const auto found = variables.find(replaced(replaced(word.substr(1), "{", ""), "}", ""));
  return found == variables.end() ? word : found->second;
}

void add_option(Node& arguments, std::string_view word, const std::string& place, const Settings& variables) {
  const std::size_t equals = word.find('=');
  const std::string flag(word.substr(0, equals));
  const std::string key = replaced(flag.substr(2), "-", "_");
  std::erase_if(arguments.children, [&](const Node& earlier) { return earlier.key == key; });
  const std::string value =
      equals == std::string::npos ? "true" : expanded(std::string(word.substr(equals + 1)), variables);
  arguments.children.push_back({Node::Kind::kScalar, key, place + flag, value});
}

Node parse_arguments(const std::string& text, const std::string& file) {
  Node arguments{.kind = Node::Kind::kMap, .place = file};
  Settings variables;
  int number = 0;
  bool awaits_value = false;
  for (const std::string& line : split(text, '\n')) {
    const std::string place = fmt::format("{}:{}: ", file, ++number);
    for (std::string& word : words_of(line)) {
      if (word.ends_with(')') && word.find('(') == std::string::npos) word.pop_back();
      const std::size_t equals = word.find('=');
      const bool is_option = word.starts_with("--") && word.size() > 2;
      if (is_option) {
        add_option(arguments, word, place, variables);
      } else if (equals != std::string::npos) {
        variables[word.substr(0, equals)] = expanded(word.substr(equals + 1), variables);
      } else if (awaits_value && !word.empty()) {
        arguments.children.back().scalar = expanded(word, variables);
      }
      awaits_value = is_option && equals == std::string::npos;
    }
  }
  return arguments;
}

bool has(const Node& arguments, std::string_view flag) { return arguments.find({flag}) != nullptr; }

// Writes out the repeats of a pipeline layout such as "Et*3|(tt|)*29,m|L".
std::string without_repeats(const Node& layout) {
  const std::string text = replaced(layout.text(), ",", "");
  std::string result;
  std::size_t group = 0;  // where in the result the thing starts that a '*' would repeat
  std::size_t open = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '(') {
      open = result.size();
    } else if (text[at] == ')') {
      group = std::min(open, result.size());
    } else if (text[at] == '*') {
      const std::size_t end = std::min(text.find_first_not_of("0123456789", at + 1), text.size());
      const std::string piece = result.substr(group);
      const int times = parse_integer(text.substr(at + 1, end - at - 1), layout.place, 1, 4096);
      if (piece.size() * times > 100'000) layout.refuse("the layout is too long");
      for (int i = 1; i < times; ++i) result += piece;
      at = end - 1;
    } else {
      if (std::string_view("EtmL|").find(text[at]) == std::string_view::npos)
        layout.refuse("a layout is made of E, t, m, L and |");
      group = result.size();
      result += text[at];
    }
  }
  return result;
}

// --moe-layer-freq is 1, or a list such as ([0]*3+[1]*58).
int leading_dense_layers(const Node& arguments) {
  const Node* const pattern = arguments.find({"moe_layer_freq"});
  if (pattern == nullptr || pattern->text() == "1") return 0;
  const std::vector<std::string> runs = split(replaced(replaced(pattern->text(), "(", ""), ")", ""), '+');
  if (runs.size() != 2 || !runs[0].starts_with("[0]") || !runs[1].starts_with("[1]")) {
    pattern->refuse("only leading dense layers are supported, written like [0]*3+[1]*58");
  }
  return runs[0] == "[0]" ? 1 : parse_integer(runs[0].substr(4), pattern->place, 0);
}

Model megatron_model(const Node& arguments) {
  if (const Node* const other = arguments.find(
          {"hybrid_override_pattern", "hybrid_attention_ratio", "encoder_seq_length", "linear_attention_freq"})) {
    other->refuse("only decoder-only models with ordinary or latent attention are supported");
  }
  Model model;
  model.layers = arguments.at({"num_layers"}).integer(1);
  model.hidden = parse_integer(arguments.at({"hidden_size"}).text(), arguments.at({"hidden_size"}).place, 1, 1 << 24);
  model.heads = arguments.at({"num_attention_heads"}).integer(1);
  const Node* const vocab = arguments.find({"padded_vocab_size", "vocab_size"});
  if (vocab == nullptr) arguments.refuse("Megatron takes the vocabulary's size from the tokenizer; add --vocab-size N");
  model.vocab = vocab->integer(1);
  model.gated = has(arguments, "swiglu");
  model.ffn =
      arguments.integer_or({"ffn_hidden_size"}, model.gated ? 8 * model.hidden / 3 / 64 * 64 : 4 * model.hidden);
  if (has(arguments, "group_query_attention")) model.kv_heads = arguments.integer_or({"num_query_groups"}, 1);
  model.head_dim = arguments.integer_or({"kv_channels"}, 0);
  const bool is_learned = arguments.text_or({"position_embedding_type"}, "learned_absolute") == "learned_absolute" &&
                          !has(arguments, "use_rotary_position_embeddings") && !has(arguments, "no_position_embedding");
  if (is_learned) model.positions = arguments.at({"max_position_embeddings"}).integer(1);
  model.tied = !has(arguments, "untie_embeddings_and_output_weights");
  model.layer_norm = arguments.text_or({"normalization"}, "LayerNorm") == "LayerNorm";
  model.out_bias = model.mlp_bias = !has(arguments, "disable_bias_linear");
  model.qkv_bias = model.out_bias != 0 || has(arguments, "add_qkv_bias");
  model.dropout = arguments.number_or({"hidden_dropout"}, 0.1) + arguments.number_or({"attention_dropout"}, 0.1) > 0;
  model.mtp_layers = arguments.integer_or({"mtp_num_layers"}, 0);
  if (has(arguments, "multi_latent_attention")) {
    model.q_lora = arguments.integer_or({"q_lora_rank"}, 0);
    model.kv_lora = arguments.integer_or({"kv_lora_rank"}, 32);
    model.head_dim = arguments.integer_or({"qk_head_dim"}, 128);
    model.rope_dim = arguments.integer_or({"qk_pos_emb_head_dim"}, 64);
    model.v_dim = arguments.at({"v_head_dim"}).integer(1);
  } else {
    model.qk_norm = has(arguments, "qk_layernorm");
  }
  model.experts = arguments.integer_or({"num_experts"}, 0);
  if (model.experts > 0) {
    model.top_k = arguments.integer_or({"moe_router_topk"}, 2);
    model.expert_ffn = arguments.integer_or({"moe_ffn_hidden_size"}, model.ffn);
    model.shared_ffn = arguments.integer_or({"moe_shared_expert_intermediate_size"}, 0);
    model.capacity_factor = arguments.number_or({"moe_expert_capacity_factor"}, 1);
    model.dense_layers = leading_dense_layers(arguments);
  }
  model.complete(arguments.place);
  return model;
}

void copy_pipeline(const Node& arguments, Job& job) {
  const int stages = std::max(1, arguments.integer_or({"pipeline_model_parallel_size"}, 1));
  copy_number(arguments, {"num_virtual_stages_per_pipeline_rank"}, job.layout, "vpp");
  if (const Node* const each = arguments.find({"num_layers_per_virtual_pipeline_stage"})) {
    const int ends = int{has(arguments, "account_for_embedding_in_pipeline_split")} +
                     int{has(arguments, "account_for_loss_in_pipeline_split")};
    job.layout["vpp"] = std::to_string((job.model.layers + ends) / stages / each->integer(1));
  }
  if (const Node* const layout = arguments.find({"pipeline_model_parallel_layout"})) {
    std::vector<long> layers;
    for (const std::string& cell : split(without_repeats(*layout), '|'))
      layers.push_back(std::ranges::count(cell, 't'));
    job.layout["stage_layers"] = joined(layers, ",");
    job.layout["vpp"] = std::to_string(std::ssize(layers) / stages);
  }
  if (const Node* const uneven =
          arguments.find({"decoder_first_pipeline_num_layers", "decoder_last_pipeline_num_layers"})) {
    uneven->refuse("state uneven stages with --pipeline-model-parallel-layout");
  }
}

void copy_recompute(const Node& arguments, Settings& layout) {
  const std::string granularity =
      arguments.text_or({"recompute_granularity"}, has(arguments, "recompute_activations") ? "selective" : "none");
  if (granularity == "full" && arguments.text_or({"recompute_method"}, "uniform") == "block") {
    layout["recompute_layers"] = std::to_string(arguments.at({"recompute_num_layers"}).integer(1));
  } else {
    layout["recompute"] = granularity;
  }
}

}  // namespace

Job megatron_job(const std::string& text, const std::string& file) {
  const Node arguments = parse_arguments(text, file);
  Job job{megatron_model(arguments), {{"framework", "megatron"}}};
  copy_number(arguments, {"seq_length"}, job.task, "seq");
  copy_number(arguments, {"global_batch_size"}, job.task, "global_batch");
  job.task["precision"] = has(arguments, "fp8_format") ? "fp8"
                          : has(arguments, "bf16")     ? "bf16"
                          : has(arguments, "fp16")     ? "fp16"
                                                       : "fp32";
  if (arguments.text_or({"attention_backend"}, "auto") == "unfused") job.task["attention"] = "plain";
  const std::optional<double> nodes = to_number(arguments.text_or({"nnodes"}, "1"));
  const std::optional<double> each = to_number(arguments.text_or({"nproc_per_node"}, ""));
  if (nodes && each) job.task["gpus"] = fmt::format("{}", *nodes * *each);

  Settings& layout = job.layout;
  copy_number(arguments, {"micro_batch_size"}, layout, "micro_batch");
  copy_number(arguments, {"tensor_model_parallel_size"}, layout, "tp");
  copy_number(arguments, {"pipeline_model_parallel_size"}, layout, "pp");
  copy_number(arguments, {"context_parallel_size"}, layout, "cp");
  copy_number(arguments, {"expert_model_parallel_size"}, layout, "ep");
  const auto copy_flag = [&](std::string_view flag, const char* name) {
    layout[name] = has(arguments, flag) ? "on" : "off";
  };
  copy_flag("sequence_parallel", "sp");
  copy_flag("overlap_grad_reduce", "overlap");
  copy_flag("tp_comm_overlap", "async_tp");
  copy_flag("cross_entropy_loss_fusion", "fused_loss");
  copy_flag("optimizer_cpu_offload", "offload");
  layout["zero"] = has(arguments, "use_distributed_optimizer") ? "1" : "0";
  if (has(arguments, "use_megatron_fsdp") || has(arguments, "use_torch_fsdp2")) layout["zero"] = "3";
  const bool has_both = arguments.integer_or({"expert_model_parallel_size"}, 1) > 1 &&
                        arguments.integer_or({"tensor_model_parallel_size"}, 1) > 1;
  if (has_both && arguments.integer_or({"expert_tensor_parallel_size"}, 0) != 1) {
    job.notes.emplace_back(
        "the script splits each expert over tp too; it is estimated as with --expert-tensor-parallel-size 1");
  }
  if (arguments.text_or({"cp_comm_type"}, "p2p") == "a2a") layout["cp_kind"] = "all-to-all";
  copy_pipeline(arguments, job);
  copy_recompute(arguments, layout);
  return job;
}

}  // namespace opscope::plan
