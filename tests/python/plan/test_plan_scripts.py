"""Launch scripts are read as the shell would run them, and whatever is not priced is said."""

import subprocess

import pytest

from opscope import Error
from opscope.planner import estimate

MODEL = "--num-layers 32 --hidden-size 1024 --num-attention-heads 16 --vocab-size 32000 --max-position-embeddings 1024"
TP = "--tensor-model-parallel-size"


@pytest.fixture
def read(tmp_path):
    def estimated(before="", arguments=""):
        (tmp_path / "job.sh").write_text(f"{before}\ntrain {MODEL} {arguments}\n")
        return estimate(tmp_path / "job.sh", gpus=16)

    return estimated


@pytest.mark.parametrize(
    ("before", "arguments"),
    [
        (f'UNUSED="{TP} 8"', ""),
        (f'ON=0\nMORE=""\nif [ $ON = 1 ]; then\n  MORE="{TP} 8"\nfi', "$MORE"),
        ('SIZE=8b\nif [ "$SIZE" == "8b" ]; then\n  N=2\nelse\n  N=8\nfi', f"{TP} $N"),
        ("K=3\nif [[ $K -lt 2 ]]; then N=2; elif [ $K -ge 3 ]; then N=4; else N=8; fi", f"{TP}=${{N}}"),
        ("A=1\nN=2\nif [ $A = 0 ]; then\n if [ $A = 1 ]; then N=4; else N=8; fi\nfi", f"{TP} $N"),
        ('SIZE=${1:-"70b"}\ncase $SIZE in\n 7b|8b) N=2;;\n 70*)\n  N=4\n  ;;\n *) N=8;;\nesac', f"{TP} $N"),
        ("N=${N:-4}", f"{TP} $N"),
        (": ${N:=2}", f"{TP} $N"),
        ('if [ -z "$N" ]; then export N=4; fi', f'{TP} "$N"'),
        ("N=2\n[ $N = 2 ] && N=4\n[ $N = 4 ] || N=8", f"{TP} $N"),
        (f"ARGS=(\n  --bf16  # it's faster\n)\nARGS+=({TP} 2)", '"${ARGS[@]}"'),
        (f'ARGS="{TP} 2"\nARGS="$ARGS \\\n {TP} 4"\necho "try {TP} 8" >&2', "$ARGS"),
    ],
)
def test_a_script_gives_what_bash_would_pass(read, tmp_path, before, arguments):
    found = read(before, arguments).settings["tp"]
    shell = ["bash", "-c", 'train() { echo "$@"; }; . ./job.sh']
    words = subprocess.run(shell, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    passed = words.replace("=", " ").rpartition(TP)[2].split()[0] if TP in words else 1
    assert found == int(passed)


def test_a_value_that_hangs_on_the_environment_is_refused(read):
    with pytest.raises(Error, match=r"job.sh:3: --tensor-model-parallel-size takes a whole number.*\$N"):
        read("N=2\nif [ $HOST = big ]; then N=8; fi", f"{TP} $N")


@pytest.mark.parametrize(
    ("before", "arguments", "note"),
    [
        ("", "--bf16 $PARALLEL_ARGS", "$PARALLEL_ARGS is left out"),
        ('MORE="--bf16"\nif [ -f big ]; then MORE="$MORE --swiglu"; fi', "$MORE", "job.sh:2: $MORE"),
        ("", "--optimizer-cpu-offload --optimizer-offload-fraction 0.1", "estimated with no offload"),
        ("", "--recompute-granularity full --recompute-num-layers 16", "--recompute-num-layers is not priced"),
        ("", "--num-distributed-optimizer-instances 4", "needs more memory"),
        ("", "--exp-avg-dtype bf16", "needs less memory"),
    ],
)
def test_what_is_not_counted_is_noted(read, before, arguments, note):
    assert note in " ".join(str(read(before, arguments)).split())


def test_an_unknown_path_needs_no_note(read):
    assert "left out" not in str(read("", "--save $CHECKPOINTS --data-path $DATA/train"))


def test_the_first_and_last_stage_may_state_their_layers(read):
    ends = "--pipeline-model-parallel-size 4 --decoder-first-pipeline-num-layers 7 --decoder-last-pipeline-num-layers"
    assert [stage["layers"] for stage in read("", f"{ends} 5").stages] == [7, 10, 10, 5]
    with pytest.raises(Error, match="do not divide"):
        read("", f"{ends} 6")


def test_variables_cannot_grow_without_bound(read):
    with pytest.raises(Error, match="expand to over"):
        read("A=x\n" + 'A="$A $A"\n' * 60)
