#!/bin/bash
SIZE=${SIZE:-small}
NODES=$(expr 1 + 1)
: "${EP:=4}"
source ./common.sh
experts() {
    local count=$1
    MOE="--num-experts $count --moe-router-topk 2 --moe-ffn-hidden-size $((HIDDEN / 2)) --moe-layer-freq [0]*1+[1]*7"
    MOE+=" --expert-model-parallel-size $EP --moe-token-dispatcher-type alltoall --moe-grouped-gemm"
}
case $SIZE in
    small|tiny) HIDDEN=1024; LAYERS=4 ;;
    *) echo "unknown size"; exit 1 ;;
esac
let LAYERS*=2
if [ "$NODES" -gt 1 ] && [[ $SIZE == s* ]]; then experts 8; elif [ -z "$MOE" ]; then MOE=""; else exit; fi
[ -f resume ] && { EXTRA="--load resume"; }
for i in 1 2; do echo $i; done
cat <<EOF > notes.txt
--not-an-option
EOF
torchrun --nproc_per_node 8 --nnodes $NODES pretrain_gpt.py --num-layers $LAYERS --hidden-size $HIDDEN \
    --num-attention-heads 16 --vocab-size 32000 --max-position-embeddings 2048 --swiglu $MOE $EXTRA --window-size 128,0 --window-attn-skip-freq 2 \
    --pipeline-model-parallel-size 2 --num-layers-per-virtual-pipeline-stage 2 --seq-length 2048 \
    --micro-batch-size 1 --global-batch-size 64 --bf16 --recompute-granularity selective --recompute-modules moe_act mlp
