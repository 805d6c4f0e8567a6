"""Silent faults beneath Hugging Face's Trainer and Lightning. Each script has its fault if it is given an argument."""

import pytest
from support import cli, line_in, write_script

import opscope

TRAINER = """\
import sys, torch, transformers
torch.manual_seed(0)
config = transformers.GPT2Config(n_layer=1, n_embd=16, n_head=2, vocab_size=32, bos_token_id=0, eos_token_id=0)
model = transformers.GPT2LMHeadModel(config)
shift = len(sys.argv) - 1
data = [{"input_ids": text[:8], "labels": text[shift : shift + 8]} for text in torch.randint(32, (40, 9))]
settings = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2, "max_steps": 10, "warmup_steps": 3}
settings |= {"eval_strategy": "steps", "eval_steps": 4, "save_strategy": "no", "use_cpu": True, "report_to": []}
arguments = transformers.TrainingArguments("out", gradient_checkpointing=True, **settings)
transformers.Trainer(model, arguments, train_dataset=data, eval_dataset=data[:4]).train()
"""

LIGHTNING = """\
import sys, lightning, torch
torch.manual_seed(0)
class Task(lightning.LightningModule):
    def training_step(self, batch, index):
        return self.net(batch).square().mean()
    def on_after_backward(self):
        if sys.argv[1:]:
            self.zero_grad()
    def validation_step(self, batch, index):
        self.log("validation", self.net(batch).mean())
    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())
task = Task()
task.net = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(0.1), torch.nn.Linear(8, 8))
data = torch.utils.data.DataLoader(torch.randn(40, 4), batch_size=4)
options = {"accumulate_grad_batches": 2, "logger": False, "enable_checkpointing": False}
lightning.Trainer(max_epochs=2, accelerator="cpu", **options).fit(task, data, data)
"""


@pytest.mark.parametrize(
    ("source", "kind", "line"),
    [(TRAINER, "label_shift", 6), (LIGHTNING, "lost_gradient", 8)],
    ids=["trainer", "lightning"],
)
def test_the_fault_is_found_and_its_repair_is_quiet(source, kind, line, tmp_path):
    script = write_script(tmp_path, source)
    answers = []
    for arguments in ([], ["faulty"]):
        run = tmp_path / f"run{len(arguments)}"
        cli("run", "-o", run, script, *arguments, cwd=tmp_path, warm=True)
        diagnosis = opscope.diagnose(run)
        found = diagnosis.findings + diagnosis.suspicions
        answers.append([(one.kind, line_in(one.details["stack"], script)) for one in found])
    assert answers == [[], [(kind, line)]]
