context:
  max_device_memory: "56GB"
runner_config:
  batch_size: 1
parallel:
  enable_parallel_optimizer: True
parallel_config:
  data_parallel: 4
  model_parallel: 2
  pipeline_stage: 4
  micro_batch_num: 16
  use_seq_parallel: True
recompute_config:
  recompute: [3, 1, 0, 0]
  select_recompute: [5, 4, 2, 0]
model:
  model_config:
    type: LlamaConfig
    seq_length: &length 4096
    max_position_embedding: *length
    hidden_size: 4096
    num_layers: 32
    num_heads: 32
    vocab_size: 32000
    multiple_of: 256
    compute_dtype: "float16"
    offset: [-1, 1, 1, -1]
