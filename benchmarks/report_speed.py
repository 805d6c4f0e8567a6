"""Measures the HTML report of a million ops: the time to write it, its size, and the time that Chromium takes."""

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from compare_speed import recorded_pair
from playwright.sync_api import Browser, sync_playwright
from usage import OPSCOPE, usage_of

AFTER_PAINTING = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def seconds_to_open(browser: Browser, file: Path) -> float:
    """In a new tab with nothing cached, until every section is painted."""
    with browser.new_page() as page:
        start = time.perf_counter()
        page.goto(file.as_uri())
        page.wait_for_selector("body[data-ready]")
        page.evaluate(AFTER_PAINTING)
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", type=int, default=1_000_000, help="at least, in each recording")
    parser.add_argument("--rounds", type=int, default=5, help="of opening")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the recordings for the next time")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        pair = recorded_pair(options.keep or Path(scratch), options.ops)
        files = {Path(scratch, "one run.html"): pair[:1], Path(scratch, "two runs.html"): pair}
        usages = {file: usage_of([OPSCOPE, "report", *runs, "-o", file]) for file, runs in files.items()}
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            for file, usage in usages.items():
                times = [seconds_to_open(browser, file) for _ in range(options.rounds)]
                print(
                    f"{file.stem}: {file.stat().st_size / 1e6:.2f} MB, opens in {statistics.median(times):.2f} s "
                    f"(at most {max(times):.2f} s); written with {usage}"
                )


if __name__ == "__main__":
    main()
