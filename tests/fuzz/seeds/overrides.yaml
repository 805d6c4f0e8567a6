layers: 16
workspace: max(1GiB, 2 * workspace) / 2 + if(tp > 1 and not has_experts, 64MiB, -1)
h100:
  matmul_efficiency: 0.7
