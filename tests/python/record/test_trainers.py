"""Hugging Face's Trainer and Lightning, unmodified."""

import pytest
from support import cli, line_in, recorded_ops, write_script

import opscope

TRAINER = """\
import torch, transformers
config = transformers.GPT2Config(n_layer=2, n_embd=16, n_head=2, vocab_size=32, bos_token_id=0, eos_token_id=0)
model = transformers.GPT2LMHeadModel(config)
calls = iter(range(100))
model.transformer.h[1].mlp.register_forward_hook(lambda module, _, y: y.log() if next(calls) == 7 else y)
data = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(32, (16, 8))]
settings = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2, "logging_steps": 1, "max_steps": 4}
settings |= {"eval_strategy": "steps", "eval_steps": 2, "save_strategy": "no", "use_cpu": True, "report_to": []}
arguments = transformers.TrainingArguments("out", **settings)
transformers.Trainer(model, arguments, train_dataset=data, eval_dataset=data[:4]).train()
"""

LIGHTNING = """\
import lightning, torch
class Task(lightning.LightningModule):
    def training_step(self, batch, index):
        output = self.net(batch)
        loss = (output.log() if self.global_step == 3 else output).square().mean()
        self.log("loss", loss)
        return loss
    def validation_step(self, batch, index):
        self.log("validation", self.net(batch).mean())
    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())
task = Task()
task.net = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 8))
data = torch.utils.data.DataLoader(torch.randn(16, 4), batch_size=4)
options = {"accumulate_grad_batches": 2, "gradient_clip_val": 1.0, "logger": False, "enable_checkpointing": False}
lightning.Trainer(max_epochs=2, accelerator="cpu", **options).fit(task, data, data)
"""


@pytest.mark.parametrize(
    ("source", "module"), [(TRAINER, "transformer.h.1.mlp.c_fc"), (LIGHTNING, "net.2")], ids=["trainer", "lightning"]
)
def test_steps_and_module_paths_are_right(run, tmp_path, source, module):
    script = write_script(tmp_path, source)
    cli("run", "-o", run, script, cwd=tmp_path, warm=True)
    assert opscope.vitals(run)["rank 0"]["Training.steps"] == "4"
    backward = recorded_ops(run, "--module", module, "--op", "sum", "--phase", "backward")
    assert [(op["step"], op["module"]) for op in backward] == [(step // 2, module) for step in range(8)]
    (finding,) = opscope.diagnose(run).findings
    assert (finding.op, finding.step, line_in(finding.details["stack"], script)) == ("aten::log", 3, 5)
