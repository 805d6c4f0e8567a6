"""One small job in a plain loop, under transformers' Trainer and under Lightning, which can resume from step 3.

    resumed.py trainer OUT                    trains six steps, and leaves OUT/checkpoint-3
    resumed.py trainer OUT2 --resume OUT/checkpoint-3

`resume_options` makes a checkpoint that lacks something. The last line of output is a hash of what the trained model
predicts, which any omission changes.
"""

import argparse
import hashlib
import shutil
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

STEPS, SAVED_STEP, BATCH, SAMPLES, RATE = 6, 3, 8, 128, 1e-2
CHECKPOINT = f"checkpoint-{SAVED_STEP}"
OMISSIONS = ["moments", "step_count", "learning_rate", "loss_scale", "buffers", "random_state", "data"]


def make_scaler(enabled=True):
    # The first scale overflows by far and the second is safe, so a run that starts from the first skips one update.
    return torch.amp.GradScaler("cpu", init_scale=2.0**26, backoff_factor=2.0**-16, enabled=enabled)


def make_network():
    layers = [nn.Linear(16, 32, bias=False), nn.BatchNorm1d(32), nn.GELU(), nn.Dropout(0.2), nn.Linear(32, 4)]
    return nn.Sequential(*layers)


def make_optimizer(model):
    optimizer = torch.optim.AdamW(model.parameters(), RATE)
    return optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / 10)


def make_data():
    inputs = torch.randn(SAMPLES, 16, generator=torch.Generator().manual_seed(1))
    return torch.utils.data.TensorDataset(inputs, inputs[:, :4].argmax(1))


def make_loader(data, batches_done):
    # With a generator of its own, the order of the data and dropout can each be restored without the other.
    generator = torch.Generator().manual_seed(2)
    order = torch.randperm(len(data), generator=generator).tolist()
    return torch.utils.data.DataLoader(data, BATCH, sampler=order[batches_done * BATCH :], generator=generator)


def plain(options):
    model, data, scaler = make_network(), make_data(), make_scaler(not options.float32)
    optimizer, schedule = make_optimizer(model)
    parts = {"model": model, "optimizer": optimizer, "schedule": schedule, "scaler": scaler}
    first_step = batches_done = 0
    if options.resume:
        saved = torch.load(options.resume)
        for name, part in parts.items():
            if name in saved:
                part.load_state_dict(saved[name])
        if "random_state" in saved:
            torch.set_rng_state(saved["random_state"])
        first_step, batches_done = saved["steps_done"], saved.get("batches_done", 0)

    for step, (inputs, labels) in zip(range(first_step, STEPS), make_loader(data, batches_done), strict=False):
        with torch.autocast("cpu", torch.float16, enabled=not options.float32):
            loss = F.cross_entropy(model(inputs), labels)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        schedule.step()
        if step + 1 == SAVED_STEP:
            saved = {name: part.state_dict() for name, part in parts.items()}
            saved |= {"random_state": torch.get_rng_state(), "steps_done": step + 1, "batches_done": step + 1}
            torch.save(saved, options.output / CHECKPOINT)
    return model.eval()(data.tensors[0][:BATCH])


def under_lightning(options):
    import lightning
    from lightning.pytorch.plugins import MixedPrecision

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network, self.data, self.batches_done = make_network(), make_data(), 0

        def training_step(self, batch, index):
            return F.cross_entropy(self.network(batch[0]), batch[1])

        def configure_optimizers(self):
            optimizer, schedule = make_optimizer(self)
            return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

        def train_dataloader(self):
            return make_loader(self.data, self.batches_done)

        def on_train_batch_end(self, *_):
            if self.global_step == SAVED_STEP:
                self.trainer.save_checkpoint(options.output / CHECKPOINT, weights_only=False)

        # Lightning itself keeps neither the random state nor the place in the data.
        def on_save_checkpoint(self, saved):
            saved |= {"random_state": torch.get_rng_state(), "batches_done": self.global_step}

        def on_load_checkpoint(self, saved):
            self.batches_done = saved.get("batches_done", 0)
            if "random_state" in saved:
                torch.set_rng_state(saved["random_state"])

    task = Task()
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    plugins = [] if options.float32 else [MixedPrecision("16-mixed", "cpu", make_scaler())]
    lightning.Trainer(max_steps=STEPS, accelerator="cpu", plugins=plugins, **quiet).fit(task, ckpt_path=options.resume)
    return task.network.eval()(task.data.tensors[0][:BATCH])


class TokenBatchNorm(nn.BatchNorm1d):
    def forward(self, x):
        return super().forward(x.flatten(0, 1)).view_as(x)


def under_trainer(options):
    import transformers

    config = transformers.GPT2Config(n_layer=1, n_embd=16, n_head=2, vocab_size=32, bos_token_id=0, eos_token_id=0)
    model = transformers.GPT2LMHeadModel(config)
    # GPT-2 has dropout, but no buffer that training updates.
    model.transformer.ln_f = TokenBatchNorm(config.n_embd)
    tokens = torch.randint(config.vocab_size, (SAMPLES, 8))
    settings = {"per_device_train_batch_size": BATCH, "learning_rate": RATE, "max_steps": STEPS}
    settings |= {"save_steps": SAVED_STEP, "ignore_data_skip": options.ignore_data_skip, "fp16": not options.float32}
    settings |= {"use_cpu": True, "report_to": [], "disable_tqdm": True}
    arguments = transformers.TrainingArguments(options.output, **settings)
    trainer = transformers.Trainer(model, arguments, train_dataset=[{"input_ids": x, "labels": x} for x in tokens])
    if not options.float32:
        # What accelerate does for fp16 on any device but the CPU.
        trainer.accelerator.native_amp, trainer.accelerator.scaler = True, make_scaler()
    trainer.train(resume_from_checkpoint=options.resume)
    return model.eval()(tokens[:BATCH]).logits


def forget(omission, weights, optimizer, schedule):
    """Puts a part of these state dicts back to what a new job begins with."""
    if omission == "moments":
        for state in optimizer["state"].values():
            state["exp_avg"].zero_()
            state["exp_avg_sq"].zero_()
    elif omission == "step_count":
        for state in optimizer["state"].values():
            state["step"].zero_()
    elif omission == "learning_rate":
        schedule |= {"last_epoch": 0, "_step_count": 1, "_last_lr": schedule["base_lrs"]}
        for group in optimizer["param_groups"]:
            group["lr"] = group["initial_lr"]
    elif omission == "buffers":
        initial = {"running_mean": 0, "running_var": 1, "num_batches_tracked": 0}
        for name, tensor in weights.items():
            if (key := name.rpartition(".")[2]) in initial:
                tensor.fill_(initial[key])


def resume_options(framework, checkpoint, omission, copy):
    """The options that resume without one of OMISSIONS, from a copy of the checkpoint. With None, nothing is lost."""
    if framework == "trainer":
        from safetensors.torch import load_file, save_file

        shutil.copytree(checkpoint, copy)
        weights = load_file(checkpoint / "model.safetensors")
        optimizer, schedule = torch.load(copy / "optimizer.pt"), torch.load(copy / "scheduler.pt")
        forget(omission, weights, optimizer, schedule)
        save_file(weights, copy / "model.safetensors", {"format": "pt"})
        torch.save(optimizer, copy / "optimizer.pt")
        torch.save(schedule, copy / "scheduler.pt")
        if file := {"loss_scale": "scaler.pt", "random_state": "rng_state.pth"}.get(omission):
            (copy / file).unlink()
        # With this option Trainer restores the random state before its loader draws a seed, so dropout differs too.
        return ["--resume", copy, *(["--ignore-data-skip"] if omission == "data" else [])]

    saved = torch.load(checkpoint)
    if framework == "lightning":
        forget(omission, saved["state_dict"], saved["optimizer_states"][0], saved["lr_schedulers"][0])
    else:
        forget(omission, saved["model"], saved["optimizer"], saved["schedule"])
    scaler = "MixedPrecision" if framework == "lightning" else "scaler"
    if key := {"loss_scale": scaler, "random_state": "random_state", "data": "batches_done"}.get(omission):
        del saved[key]
    torch.save(saved, copy)
    return ["--resume", copy]


def main():
    jobs = {"plain": plain, "trainer": under_trainer, "lightning": under_lightning}
    parser = argparse.ArgumentParser()
    parser.add_argument("framework", choices=jobs)
    parser.add_argument("output", type=Path)
    parser.add_argument("--resume")
    parser.add_argument("--float32", action="store_true", help="without autocast and GradScaler")
    parser.add_argument("--ignore-data-skip", action="store_true", help="Trainer's option")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    predictions = jobs[options.framework](options)
    print(hashlib.sha256(str(predictions.tolist()).encode()).hexdigest())


if __name__ == "__main__":
    main()
