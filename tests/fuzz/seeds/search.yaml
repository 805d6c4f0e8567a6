model: {hidden_size: 1024, intermediate_size: 4096, num_hidden_layers: 8, num_attention_heads: 8, vocab_size: 32000, seq_length: 2048}
cluster: {num_nodes: 1, cards_per_node: 8, device_type: A2, device_memory_gb: 64}
parallelism: {dp: 2, fsdp: 2, tp: [2], pp: 1, cp: auto}
constraint: {global_batch_size: 32, memory_limit_gb: 58}
recompute: full
