#!/bin/bash
GPUS_PER_NODE=8
TP=2  # within a node

MODEL_ARGS=(
    --num-layers 32 --hidden-size 4096 --ffn-hidden-size 14336
    --num-attention-heads 32
    --group-query-attention --num-query-groups=8
    --swiglu --normalization RMSNorm --disable-bias-linear
    --position-embedding-type rope --untie-embeddings-and-output-weights
    --attention-dropout 0.0 --hidden-dropout 0.0
    --vocab-size 128256
    # --num-experts 8
)
PARALLEL_ARGS="--tensor-model-parallel-size ${TP} --sequence-parallel \
    --pipeline-model-parallel-size 2 --pipeline-model-parallel-layout 'Et*7|(t*9|)*2,t*7L'"

torchrun --nproc_per_node $GPUS_PER_NODE --nnodes 2 pretrain_gpt.py "${MODEL_ARGS[@]}" $PARALLEL_ARGS \
    --seq-length 8192 --micro-batch-size 1 --global-batch-size 128 --bf16 --lr 3e-4 \
    --use-distributed-optimizer --overlap-grad-reduce \
    --recompute-granularity full --recompute-method block --recompute-num-layers 2
