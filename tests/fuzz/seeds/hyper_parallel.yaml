model:
  name: small
  compute_dtype: bfloat16
  config_overrides: {hidden_size: 1024, intermediate_size: 4096, num_hidden_layers: 8, num_attention_heads: 8, vocab_size: 32000}
data: {max_seq_len: 2048}
train:
  global_batch_size: 32
  micro_batch_size: 1
  accelerator: {dp_shard: 2, dp_replicate: 2, tp: 2, pp: 2, pp_micro_batch_num: 8, pp_layer_split: [5, 3]}
  mixed_precision: {enabled: true, param_dtype: bfloat16}
  gradient_checkpointing: {activation_checkpoint: full}
