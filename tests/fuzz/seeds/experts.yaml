use_legacy: False
parallel:
  enable_parallel_optimizer: True
  pipeline_config: {pipeline_interleave: True, pipeline_scheduler: 1f1b}
parallel_config: {data_parallel: 4, expert_parallel: 2, pipeline_stage: 2, micro_batch_num: 8}
recompute_config:
  recompute: [[1, 0], [1, 0]]
  select_recompute: ['mlp\.mul']
optimizer: {type: AdamW}
model:
  model_config:
    model_type: qwen3_moe
    hidden_size: 1024
    intermediate_size: 4096
    moe_intermediate_size: 512
    num_experts: 8
    num_experts_per_tok: 2
    num_hidden_layers: 8
    num_attention_heads: 8
    num_key_value_heads: 8
    vocab_size: 32000
    seq_length: 2048
    pp_interleave_num: 2
    offset: [[-1, 1], [0, 0]]
