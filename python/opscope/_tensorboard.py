"""Hands a recording's curves and diagnosis to TensorBoard's own writer."""

import contextlib
import shlex
import signal
import sys
import time
from pathlib import Path

from opscope import _core
from opscope._arguments import PathLike
from opscope._core import Error

SUFFIX = ".opscope"
LEAST_PAUSE_SECONDS = 2.0


class RunWriter:
    """One event file, which takes the place of those that opscope has written there before."""

    def __init__(self, folder: Path) -> None:
        from tensorboard.compat.proto import event_pb2, summary_pb2
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

        self._event, self._summary = event_pb2.Event, summary_pb2.Summary
        self._writer = EventFileWriter(str(folder), max_queue_size=1000, filename_suffix=SUFFIX)
        # At this, a TensorBoard that is running forgets what it has read of the earlier files.
        start = event_pb2.SessionLog(status=event_pb2.SessionLog.START)
        self._writer.add_event(self._event(wall_time=time.time(), session_log=start))

    def add(self, run: _core.BoardRun) -> None:
        for step in run.steps:
            values = [self._summary.Value(tag=tag, simple_value=number) for tag, number in step.by_tag]
            self._add(step.step, step.unix_seconds, values)
        if run.diagnosis:
            text = self._summary.Value(
                tag="opscope/diagnosis",
                metadata={"plugin_data": {"plugin_name": "text"}},
                tensor={"dtype": "DT_STRING", "string_val": [run.diagnosis.encode()]},
            )
            self._add(run.last_step, time.time(), [text])
        self._writer.flush()

    def _add(self, step: int, seconds: float, values: list[object]) -> None:
        self._writer.add_event(self._event(step=step, wall_time=seconds, summary=self._summary(value=values)))

    def close(self) -> None:
        self._writer.close()


def tensorboard(
    directory: PathLike, output: PathLike | None = None, *, rank: int | None = None, follow: bool = False
) -> Path:
    """Write event files as `opscope tensorboard` does, and return the folder to give TensorBoard as its logdir.

    With `follow`, wait for the job to begin, and return when it has ended.
    """
    recording = Path(directory).resolve()
    logdir = Path(output) if output else recording.with_name(f"{recording.name}-tensorboard")
    if logdir.resolve() == recording:
        raise Error(f"{logdir} is the recording itself; name another folder for TensorBoard's files")
    feed = _core.TensorboardFeed(directory, rank)
    if follow and not feed.has_begun():
        print(f"opscope: waiting for a recording in {directory}", file=sys.stderr)
        while not feed.has_begun():
            time.sleep(LEAST_PAUSE_SECONDS)
    try:
        write(feed, logdir, follow)
    except ImportError as error:
        raise Error(f"this needs TensorBoard's writer (pip install tensorboard): {error}") from None
    except OSError as error:
        raise Error(f"cannot write in {logdir}: {error.strerror}") from None
    return logdir


def write(feed: _core.TensorboardFeed, logdir: Path, follow: bool) -> None:
    earlier = list(logdir.glob(f"rank-*/events.out.tfevents.*{SUFFIX}"))
    writers: dict[str, RunWriter] = {}
    with contextlib.ExitStack() as undo:
        while True:
            start = time.monotonic()
            for run in feed.poll():
                if run.name not in writers:
                    writers[run.name] = undo.enter_context(contextlib.closing(RunWriter(logdir / run.name)))
                writers[run.name].add(run)
            while earlier:
                earlier.pop().unlink(missing_ok=True)
            if feed.is_over() or not follow:
                return
            # The job keeps most of the processor and the disk.
            time.sleep(max(LEAST_PAUSE_SECONDS, 10 * (time.monotonic() - start)))


def main() -> None:
    """The command's part, once it has checked its arguments."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    directory, output, rank, follow = sys.argv[1:]
    try:
        logdir = tensorboard(directory, output, rank=int(rank) if rank else None, follow=bool(follow))
    except Error as error:
        print(f"opscope: {error}", file=sys.stderr)
        sys.exit(2)
    print(
        f"opscope: wrote the event files. To see them: tensorboard --logdir {shlex.quote(str(logdir))}", file=sys.stderr
    )
