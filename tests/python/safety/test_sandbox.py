"""A dry run changes none of the user's files, while its program finds all as it has left it."""

import mmap
import os
import subprocess
import sys
import threading

import pytest
import torch
from safety_support import MLP, rank_folders, record
from support import PROGRAMS, cli, torchrun, write_script
from torch import nn
from warm import warm_python

import opscope

CHORES = PROGRAMS / "file_chores.py"


def snapshot(folder):
    def facts(path):
        status = path.lstat()
        contents = path.readlink() if path.is_symlink() else path.read_bytes() if path.is_file() else None
        return contents, status.st_mode, status.st_nlink, status.st_mtime_ns, status.st_ctime_ns

    return {path: facts(path) for path in [folder, *folder.rglob("*")]}


def furnished(folder):
    subprocess.run([sys.executable, CHORES, "furnish", folder], check=True)
    return folder


def train_a_step():
    nn.Linear(64, 64)(torch.ones(8, 64)).sum().backward()


def test_no_route_changes_a_file_and_the_program_cannot_tell(run, tmp_path):
    real, dry = furnished(tmp_path / "real"), furnished(tmp_path / "dry")
    before = snapshot(dry)
    expected = subprocess.run([sys.executable, CHORES, "work", real], capture_output=True, text=True, check=True)
    (tmp_path / "scratch").mkdir()
    done = cli("run", "--dry-run", "-o", run, CHORES, "work", dry, env={"TMPDIR": str(tmp_path / "scratch")})
    assert snapshot(dry) == before
    assert done.stdout == expected.stdout
    assert len(done.stdout.splitlines()) > 30


def test_a_resumed_lightning_job_keeps_its_checkpoints_and_is_sized(run, tmp_path):
    source = """
        import sys, lightning, torch
        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.linear = torch.nn.Linear(64, 64)
            def training_step(self, batch):
                return self.linear(batch).square().mean()
            def configure_optimizers(self):
                return torch.optim.Adam(self.parameters())
        saver = lightning.pytorch.callbacks.ModelCheckpoint("saved", save_last=True, every_n_train_steps=1)
        trainer = lightning.Trainer(max_steps=int(sys.argv[1]), accelerator="cpu", callbacks=[saver])
        trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(99, 64), 4), ckpt_path="last")
    """
    (job := tmp_path / "job").mkdir()
    script = write_script(job, source)
    subprocess.run([warm_python(), script, "2"], cwd=job, capture_output=True, check=True)
    before = snapshot(job)
    done = cli("run", "--dry-run", "-o", run, script, 20, cwd=job)
    assert snapshot(job) == before
    assert "Peak in a dry run" in done.stderr
    assert [step["step"] for step in opscope.memory(run).to_dict()["devices"][0]["steps"]][:3] == [0, 1, 2]


def test_ranks_and_loader_workers_work_inside(run, tmp_path):
    source = """
        import torch, torch.distributed as dist
        class Tokens(torch.utils.data.Dataset):
            def __len__(self):
                return 64
            def __getitem__(self, index):
                return torch.tensor([index % 8])
        dist.init_process_group("gloo")
        model = torch.nn.Embedding(8, 1024)
        for tokens in torch.utils.data.DataLoader(Tokens(), 4, num_workers=1):
            model(tokens).sum().backward()
    """
    record(run, "--dry-run", "--", *torchrun(2, write_script(tmp_path, source)))
    assert rank_folders(run) == ["rank-0", "rank-1"]
    assert opscope.memory(run).categories["parameters"] == 8 * 1024 * 4


def test_the_users_files_in_the_recordings_folder_are_safe_too(run, tmp_path):
    (run / "rank-0").mkdir(parents=True)
    for name in ("rank-0/exit.txt", "model.pt"):
        (run / name).write_text("mine")
    source = f"""
        import pathlib, torch
        for name in ("rank-0/exit.txt", "model.pt"):
            pathlib.Path("{run}", name).write_text("spoilt")
        torch.nn.Linear(8, 8)
    """
    assert "Peak in a dry run" in cli("run", "--dry-run", "-o", run, write_script(tmp_path, source)).stderr
    assert {(run / name).read_text() for name in ("rank-0/exit.txt", "model.pt")} == {"mine"}


def test_a_block_protects_files_only_while_it_lasts(run, tmp_path):
    checkpoint, log = tmp_path / "model.pt", tmp_path / "log.txt"
    checkpoint.write_text("good")
    start = threading.Event()
    saver = threading.Thread(target=lambda: (start.wait(), checkpoint.write_text("from a thread")))
    saver.start()
    with log.open("wb", buffering=0) as older:
        for _ in range(2):
            with opscope.record(run, dry_run=True, overwrite=True):
                train_a_step()
                start.set()
                saver.join()
                torch.save({"weight": torch.ones(4, 4)}, checkpoint)
                older.write(b"dry")
            assert checkpoint.read_text() == "good"
        older.write(b"real")
    checkpoint.write_text("better")
    assert subprocess.check_output(["cat", checkpoint, log]) == b"betterreal"
    assert opscope.memory(run).categories["parameters"] == 65 * 64 * 4


def test_a_block_does_not_start_beside_a_file_that_is_mapped_for_writing(run, tmp_path):
    (tmp_path / "data.bin").write_bytes(b"data")
    with (
        (tmp_path / "data.bin").open("r+b") as file,
        mmap.mmap(file.fileno(), 0),
        pytest.raises(opscope.Error, match=r"data\.bin is mapped into memory for writing"),
        opscope.record(run, dry_run=True),
    ):
        pytest.fail("it has started")


def test_it_does_not_start_where_files_cannot_be_protected(run, tmp_path):
    """A process has one tracer at most, so a dry run inside another cannot have its own."""
    script = write_script(tmp_path, "print('the real job')")
    inner = [sys.executable, "-m", "opscope", "run", "--dry-run", "-o", tmp_path / "inner", script]
    done = cli("run", "--dry-run", "-o", run, "--", *inner, expect=2)
    assert (done.stdout, "could not keep your files from changing" in done.stderr) == ("", True)


@pytest.mark.parametrize(
    ("launcher", "words"),
    [
        (["env", "-u", "PYTHON_OPSCOPE_RUN"], "would have run the real job"),
        (["env", "CXX=missing", "OPSCOPE_CACHE=empty"], "the dry run cannot start"),
    ],
)
def test_it_never_falls_back_to_the_real_job(launcher, words, run, tmp_path, python):
    done = subprocess.run(
        [python, "-m", "opscope", "run", "--dry-run", "-o", run, "--", *launcher, python, MLP],
        capture_output=True,
        text=True,
        cwd=tmp_path,
    )
    assert (done.returncode != 0, done.stdout, words in done.stderr) == (True, "", True), done.stderr


def test_no_thread_process_or_inner_recording_trains_for_real(run, tmp_path):
    source = """
        import multiprocessing, threading, opscope, torch
        def train():
            weight = torch.ones(4, requires_grad=True)
            weight.sum().backward()
            print(type(weight).__name__, flush=True)
        if __name__ == "__main__":
            starters = [multiprocessing.get_context(method).Process for method in ("fork", "spawn")]
            for start in (*starters, threading.Thread):
                worker = start(target=train)
                worker.start()
                worker.join()
            with opscope.record("inner"):
                train()
    """
    done = cli("run", "--dry-run", "-o", run, write_script(tmp_path, source), cwd=tmp_path)
    assert done.stdout == "FakeTensor\n"
    assert done.stderr.count("Error: a dry run has stopped this thread or process") == 3


def test_a_process_that_a_launcher_starts_elsewhere_protects_itself(run, tmp_path, python):
    variables = cli("run", "--dry-run", "-o", run, "--", "printenv", "PYTHON_OPSCOPE_RUN").stdout.strip()
    (mine := tmp_path / "mine.txt").write_text("mine")
    source = f"import os; os.remove('{mine}'); import torch; torch.nn.Linear(8, 8)"
    subprocess.run([python, "-c", source], env={**os.environ, "PYTHON_OPSCOPE_RUN": variables}, check=True)
    assert mine.read_text() == "mine"
    assert opscope.memory(run).text().startswith("Peak in a dry run")


def test_a_pretrained_model_is_sized_as_it_runs_though_it_is_saved_at_each_step(run, tmp_path):
    source = """
        import sys, torch, transformers
        config = transformers.GPT2Config(n_layer=2, n_embd=64, n_head=2, vocab_size=4096)
        if len(sys.argv) > 1:
            transformers.GPT2LMHeadModel(config).save_pretrained("saved")
        model = transformers.GPT2LMHeadModel.from_pretrained("saved", dtype=torch.bfloat16)
        optimizer, tokens = torch.optim.Adam(model.parameters()), torch.arange(8)[None]
        for _ in range(3):
            model(tokens, labels=tokens).loss.backward()
            optimizer.step()
            model.save_pretrained("saved")
    """
    (job := tmp_path / "job").mkdir()
    record(tmp_path / "real", write_script(job, source), "first", cwd=job, warm=True)
    before = snapshot(job)
    record(run, "--dry-run", job / "train.py", cwd=job)
    assert snapshot(job) == before
    dry, real = opscope.memory(run), opscope.memory(tmp_path / "real")
    for category in ("parameters", "optimizer_state"):
        assert dry.categories[category] == real.categories[category]


def test_a_skeleton_on_meta_takes_no_memory(run):
    with opscope.record(run, dry_run=True):
        skeleton = nn.Linear(1024, 1024, device="meta")
        train_a_step()
    assert sum(opscope.memory(run).categories.values()) < skeleton.weight.nbytes / 10
