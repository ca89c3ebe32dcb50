"""Extreme files under a cap on memory and time, and what a killed process leaves behind."""

import gzip
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest

import fairmon
from tests.support import COLUMNS

pytestmark = pytest.mark.slow

CAPPED_AUDITS = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2500 << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
import fairmon
for path in sys.argv[1:]:
    try:
        print(fairmon.audit(path, score="score", groups="race").rows[0].n)
    except fairmon.InputError as error:
        print(error)
"""
HOLD_SCRATCH = """
import sys
from fairmon.scratch import scratch_file, scratch_folder
with scratch_folder() as folder, scratch_file() as file:
    file.write_text("row")
    (folder / "spill").write_text("spilled")
    print(flush=True)
    sys.stdin.read()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems do not enforce a cap on memory.")
def test_bombs_and_wide_files_are_read_or_refused_within_a_cap(tmp_path):
    def bomb(start, line):
        return gzip.compress(start) + gzip.compress(line * ((8 << 20) // len(line))) * 512

    def wide(n):
        return ("race,score" + "".join(f",x{k}" for k in range(n)) + f"\nA,0.5{',1' * n}" * 100).encode()

    record = '{"race": "A", "score": 0.5' + "".join(f', "x{k}": 1' for k in range(10_000)) + "}\n"
    cases = {
        "rows.csv.gz": (bomb(b"race,score\n", b"A,0.5\n"), "it expands to over 200 times"),
        "line.jsonl.gz": (bomb(b'{"race": "', b"A"), "it expands to over 200 times"),
        "line.csv.gz": (bomb(b"", b"A"), "lines of at most 2,000,000 bytes"),
        "wide.csv": (wide(10_000), "100"),
        "wide.jsonl": (record.encode() * 100, "100"),
        "wider.csv": (wide(30_000), "30,002 columns, and the limit is 20,000"),
    }
    for name, (content, _) in cases.items():
        (tmp_path / name).write_bytes(content)
    done = subprocess.run([sys.executable, "-c", CAPPED_AUDITS, *cases], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for line, (_, expected) in zip(done.stdout.splitlines(), cases.values(), strict=True):
        assert line == expected if expected.isdigit() else expected in line


def test_a_workbook_that_would_fill_the_memory_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["race", "score", "label"])
    book.active["XFD1048576"] = "stray"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(fairmon.InputError, match="reaches to cell XFD1048576"):
        fairmon.audit(tmp_path / "a.xlsx", groups="race", **COLUMNS)


def hold_scratch(temp):
    process = subprocess.Popen(
        [sys.executable, "-c", HOLD_SCRATCH],
        env=os.environ | {"TMPDIR": str(temp)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    process.stdout.readline()
    return process


@pytest.mark.skipif(sys.platform != "linux", reason="It finds the cleaner in /proc.")
@pytest.mark.parametrize("with_cleaner", [False, True])
def test_a_killed_process_leaves_nothing_in_the_temp_folder(tmp_path, with_cleaner):
    process, bystander = hold_scratch(tmp_path), hold_scratch(tmp_path)
    assert {folder.stat().st_mode & 0o777 for folder in tmp_path.iterdir()} == {0o700}
    cleaner = os.pidfd_open(int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()))
    if with_cleaner:
        signal.pidfd_send_signal(cleaner, signal.SIGKILL)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    select.select([cleaner], [], [])
    os.close(cleaner)
    if with_cleaner:
        assert {path.read_text() for path in tmp_path.rglob("*") if path.is_file() and not path.is_symlink()} == {
            "",
            "spilled",
        }
        hold_scratch(tmp_path).communicate()
    assert len(list(tmp_path.rglob("spill"))) == 1
    bystander.communicate()
    assert list(tmp_path.iterdir()) == []
