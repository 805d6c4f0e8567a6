"""A replay of the kept step names the line and the sample, or says why it cannot."""

import subprocess
import sys

import pytest
from support import cli, line_in, write_script
from watch_support import BAD_SAMPLE, JOB, blamed_line, kept_files, replay, watch


def files_in(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file() and "replayed" not in file.parts}


@pytest.mark.parametrize(
    ("fault", "options", "step"),
    [
        ("forward", ["workers", "norm", "accumulates"], 13),
        ("backward", ["compiled", "clips"], 39),
        ("label", ["scaler"], 39),
        ("forward", ["first"], 0),
    ],
)
def test_it_names_the_line_and_the_sample_and_changes_no_file(tmp_path, fault, options, step):
    done = watch(tmp_path, JOB, fault, *options)
    assert done.stderr.endswith("\n  opscope replay watched -o watched-replay\n")
    before = files_in(tmp_path)
    answer = replay(tmp_path)
    (finding,) = answer["findings"]
    assert fault in blamed_line(finding).partition("#")[2]
    assert (finding["samples"], finding["step"], answer["steps"], answer["warnings"]) == ([BAD_SAMPLE], step, 1, [])
    assert files_in(tmp_path) == before


def test_a_program_that_ends_on_its_nan_loss_is_replayed(tmp_path):
    watch(tmp_path, JOB, "forward", "checks", expect=1)
    finding = replay(tmp_path)["findings"][0]
    assert ("# forward" in blamed_line(finding), finding["samples"]) == (True, [BAD_SAMPLE])


def test_a_spike_is_traced_to_its_sample(tmp_path):
    watch(tmp_path, JOB, "spike")
    answer = replay(tmp_path, expect=0)
    (spike,) = answer["suspicions"]
    assert (spike["kind"], spike["cause"], spike["step"], spike["samples"]) == ("spike", "batch", 39, [BAD_SAMPLE])
    assert f"index {BAD_SAMPLE} of the dataset" in cli("diagnose", "replayed", cwd=tmp_path).stdout
    assert "not the job's" in cli("show", "--summary", "replayed", cwd=tmp_path).stderr


@pytest.mark.parametrize(("fault", "layout"), [("forward", "ddp"), ("forward", "fsdp"), ("column", "fsdp")])
def test_ranks_are_replayed_together(tmp_path, fault, layout):
    """The last reaches only rank 0's shard of one gradient, though the sample is rank 1's."""
    watch(tmp_path, JOB, fault, layout, ranks=2)
    assert [file.parent.name for file in kept_files(tmp_path / "watched")] == ["rank-0", "rank-1"]
    finding = replay(tmp_path)["findings"][0]
    assert (fault in blamed_line(finding), finding["rank"], finding["samples"]) == (True, 1, [BAD_SAMPLE])


TRAINER = """\
import pathlib, torch, transformers
config = transformers.LlamaConfig(
    num_hidden_layers=2, hidden_size=16, intermediate_size=32, num_attention_heads=2, vocab_size=32
)
class Model(transformers.LlamaForCausalLM):
    def forward(self, input_ids, labels, **options):
        scale = 1 / (input_ids != 0).sum(1)  # an empty sequence
        inputs = self.model.embed_tokens(input_ids) * scale[:, None, None]
        return super().forward(inputs_embeds=inputs, labels=labels, **options)
tokens = torch.randint(1, 32, (80, 8))
if pathlib.Path("poison").exists():
    tokens[61] = 0
data = [{"input_ids": row, "labels": row} for row in tokens]
settings = {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 2, "num_train_epochs": 1}
settings |= {"eval_strategy": "steps", "eval_steps": 2, "save_steps": 1, "use_cpu": True, "report_to": []}
arguments = transformers.TrainingArguments("out", **settings)
transformers.Trainer(Model(config), arguments, train_dataset=data, eval_dataset=data[:8]).train()
"""

LIGHTNING = """\
import pathlib, lightning, torch
class Task(lightning.LightningModule):
    def training_step(self, batch, index):
        return self.net(batch.log()).square().mean()  # an empty sequence
    def validation_step(self, batch, index):
        self.log("validation", self.net(batch).mean())
    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())
task = Task()
task.net = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 8))
rows = torch.rand(80, 4) + 1
if pathlib.Path("poison").exists():
    rows[61] = -1
loaders = torch.utils.data.DataLoader(rows, batch_size=4), torch.utils.data.DataLoader(rows[:8], batch_size=4)
options = {"accumulate_grad_batches": 2, "gradient_clip_val": 1.0, "logger": False}
lightning.Trainer(max_epochs=1, accelerator="cpu", **options).fit(task, *loaders)
"""


@pytest.mark.parametrize("source", [TRAINER, LIGHTNING], ids=["trainer", "lightning"])
def test_a_trainer_is_replayed(tmp_path, source):
    script = write_script(tmp_path, source)
    watch(tmp_path, script)
    before = files_in(tmp_path)
    answer = replay(tmp_path)
    (finding,) = answer["findings"]
    assert blamed_line(finding, script).endswith("# an empty sequence")
    assert (finding["samples"], answer["warnings"]) == ([61], [])
    assert files_in(tmp_path) == before


WITHOUT_LOADER = """\
import contextlib, os, sys, torch, opscope
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
rows = torch.rand(30, 8, 4) + 1
if os.path.exists("poison"):
    rows[20, 3] = -1
with opscope.record("watched", watch=True) if "block" in sys.argv else contextlib.nullcontext():
    for step, x in enumerate(rows):
        loss = (model(x) - x.abs().log() if "counts" in sys.argv else model(x) - x.log()).square().mean()
        if "counts" in sys.argv and step == 20:
            loss = loss * float("nan")
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
"""


def test_a_watched_block_without_a_loader_is_replayed_from_the_models_inputs(tmp_path):
    script = write_script(tmp_path, WITHOUT_LOADER)
    (tmp_path / "poison").touch()
    subprocess.run([sys.executable, script, "block"], cwd=tmp_path, check=True)
    (tmp_path / "poison").unlink()
    before = files_in(tmp_path)
    (finding,) = replay(tmp_path)["findings"]
    assert (finding["op"], finding["step"], line_in(finding["stack"], script)) == ("aten::log", 20, 9)
    assert "samples" not in finding
    assert files_in(tmp_path) == before


def test_what_does_not_recur_or_cannot_be_run_gets_no_verdict(tmp_path):
    script = write_script(tmp_path, WITHOUT_LOADER)
    watch(tmp_path, script, "counts")
    done = cli("replay", "watched", cwd=tmp_path, expect=2)
    assert done.stdout.startswith("No verdict: the NaN of step 20 did not recur in the replay.\n")
    assert "--steps 18:21" in " ".join(done.stdout.split())
    assert cli("diagnose", "watched-replay", cwd=tmp_path, expect=2).stdout == done.stdout

    script.write_text(WITHOUT_LOADER + "        raise KeyError('gone')\n")
    answer = replay(tmp_path, expect=2)
    assert (answer["verdict"], answer["findings"]) == ("inconclusive", [])
    assert "KeyError: 'gone'" in answer["warnings"][0]


def test_a_command_with_a_secret_is_not_stored_and_must_be_given(tmp_path):
    script, secret = write_script(tmp_path, WITHOUT_LOADER), "correct-horse-battery-9"
    watch(tmp_path, script, "--api-key", secret)
    numbers = ",".join(map(str, secret.encode())).encode()
    assert not any(secret.encode() in text or numbers in text for text in files_in(tmp_path / "watched").values())
    assert "had a secret" in cli("replay", "watched", cwd=tmp_path, expect=2).stderr
    assert replay(tmp_path, "--", sys.executable, script)["findings"][0]["op"] == "aten::log"


GIVES_UP = """\
import sys, torch
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
skipped = 0
for step in range(60):
    loss = model(torch.rand(8, 4)).square().mean()
    if sys.argv[1] == "skips" and not loss.isfinite():
        skipped += 1
        assert skipped < 10
        continue
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    assert loss.isfinite()
    if step == 20:
        model.weight.data[0, 0] = float("nan")
"""


@pytest.mark.parametrize("habit", ["skips", "checks after the update"])
def test_a_program_that_gives_up_on_spoilt_weights_is_replayed(tmp_path, habit):
    watch(tmp_path, write_script(tmp_path, GIVES_UP), habit, expect=1)
    finding = replay(tmp_path)["findings"][0]
    assert (finding["kind"], finding["step"], finding["tensor"]["name"]) == ("nan", 21, "weight")
    assert finding["explanation"].startswith("The weights were spoilt")
