"""Finding and fetching files: folders on this machine, and a web server on loopback."""

import gzip
import os
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

import fairmon
from fairmon.cli.main import dispatch
from fairmon.config.secrets import redact
from fairmon.ingest.fetching import fetched
from fairmon.ingest.locations import locate
from fairmon.ingest.source import Wanted
from tests.support import COLUMNS, assert_same, simulated_log, snapshot

ROWS = simulated_log(300)
SIGNED = "?X-Amz-Credential=AKIA%2F2025&X-Amz-Signature=Zq9Xw%2B%3D"


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("a\n1\n")


def found(pattern, base):
    return [Path(file.address).relative_to(base).as_posix() for file in locate(pattern, base)]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("logs", ["logs/_p=1/c.csv", "logs/a.csv", "logs/d/b.csv", "logs/x[1].csv"]),
        ("logs/*.csv", ["logs/a.csv", "logs/x[1].csv"]),
        ("logs/*/*.csv", ["logs/_p=1/c.csv", "logs/d/b.csv"]),
        ("**/b.csv", ["logs/d/b.csv"]),
        ("logs/x[1].csv", ["logs/x[1].csv"]),
        ("logs/[ab].csv", ["logs/a.csv"]),
        ("logs/*.tmp", ["logs/e.tmp"]),
        ("*/_temporary/*", ["logs/_temporary/f.csv"]),
        ("nowhere/*.csv", []),
    ],
)
def test_what_a_pattern_finds(tmp_path, pattern, expected):
    make(tmp_path / "logs", "a.csv", "d/b.csv", "_p=1/c.csv", "x[1].csv", "e.tmp", "_temporary/f.csv", ".g.csv")
    (tmp_path / "logs" / "d" / "up").symlink_to(tmp_path / "logs")
    assert found(pattern, tmp_path) == expected


def test_an_audit_names_what_it_skips_unless_that_is_a_marker(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make(tmp_path / "logs", "_SUCCESS", ".a.csv.crc", "~$a.xlsx", "_late/b.csv", "c.csv.part")
    ROWS[:100].to_csv("logs/a.csv")
    ROWS[100:].to_csv("logs/_2024.csv")

    def skipped(*patterns):
        return [
            note for note in fairmon.audit(list(patterns), groups="race", **COLUMNS).notes if note.startswith("Skipped")
        ]

    assert ": 'logs/_2024.csv', 'logs/_late', 'logs/c.csv.part'. " in skipped("logs")[0]
    assert ": 'logs/_2024.csv'. " in skipped("logs/*.csv")[0]
    assert skipped("logs/*.csv", "logs/_2024.csv") == []


def test_a_run_counts_what_it_skips_and_check_names_it(project, capsys):
    project.write("a.csv", ROWS[:100])
    project.write("_2024.csv", ROWS[100:])
    assert "unfinished: 1 path that" in " ".join(project.refresh().lines)
    dispatch(["check", "-c", str(project.config)])
    assert "_2024.csv" in capsys.readouterr().out


@pytest.mark.parametrize("mode", [0o000, 0o444, 0o111])
def test_a_folder_that_cannot_be_listed_is_an_error(tmp_path, monkeypatch, mode):
    make(tmp_path, "logs/day=1/a.csv", "logs/day=2/a.csv", "logs/_temporary/a.csv")
    monkeypatch.chdir(tmp_path)
    tmp_path.chmod(0o755)
    for name in ("day=2", "_temporary"):
        (tmp_path / "logs" / name).chmod(mode)
    user = os.geteuid()
    os.seteuid(user or 65534)  # root can list anything
    try:
        assert len(locate("logs/day=1/*.csv")) == 1
        for pattern in ("logs", "logs/*/*.csv", "logs/**/*.csv", "logs/day=2"):
            with pytest.raises(fairmon.InputError, match=r"day=2.*Permission denied"):
                locate(pattern)
    finally:
        os.seteuid(user)


@pytest.fixture
def web(tmp_path):
    state = SimpleNamespace(folder=tmp_path / "www", requests=[], status=None, hangs=(), released=threading.Event())
    state.folder.mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=state.folder)

        def send_head(self):
            state.requests.append(self.path)
            if self.command in state.hangs:
                state.released.wait()
            return self.send_error(state.status) if state.status else super().send_head()

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    state.url = f"http://127.0.0.1:{server.server_port}"
    yield state
    state.released.set()
    server.shutdown()
    server.server_close()


def test_files_and_folders_are_read_over_http(web):
    (web.folder / "logs" / "day=2").mkdir(parents=True)
    ROWS[:100].to_parquet(web.folder / "logs" / "a b.parquet")
    ROWS[100:].to_csv(web.folder / "logs" / "day=2" / "b.csv.gz")
    ROWS.to_excel(web.folder / "all.xlsx")
    (web.folder / "export").write_bytes(gzip.decompress((web.folder / "logs/day=2/b.csv.gz").read_bytes()))
    for paths in (
        ["logs/"],
        ["logs/*.parquet", "logs/*/*.gz"],
        [f"all.xlsx{SIGNED}"],
        ["logs/a b.parquet", "export?x=1"],
    ):
        data = [f"{web.url}/{path}" for path in paths]
        assert_same(*(fairmon.audit(each, groups="race", **COLUMNS).metrics for each in (data, ROWS)))
    assert f"/all.xlsx{SIGNED}" in web.requests


def test_a_signed_url_keeps_its_name_and_its_secret(project, web):
    ROWS.assign(score=ROWS.score.where(ROWS.id > 0, 7)).to_csv(web.folder / "a.csv")
    said = []
    for query, status in ((SIGNED, None), (SIGNED + "2", None), (SIGNED, 403), (SIGNED, 404)):
        web.status = status
        project.configure(predictions=f"{web.url}/a.csv{query}")
        try:
            run = project.refresh()
            said += [*run.lines, *map(str, run.faults)]
        except fairmon.FairmonError as error:
            said.append(str(error))
        assert project.count() == 299
    assert project.sql("SELECT DISTINCT path FROM input_files").path.str.endswith("/a.csv").tolist() == [True]
    assert "403" in " ".join(said) and "Zq9Xw" not in " ".join(said)
    assert not any(b"Zq9Xw" in content for content in snapshot(project.store).values())


def test_urls_that_differ_in_more_than_their_signature_have_different_names():
    first, again, second = (redact(f"https://h/f.csv?day={day}&sig={sig}") for day, sig in ("1a", "1b", "2a"))
    assert first == again == redact(first) != second and "day" not in first
    spaced = "https://h/a b.csv?sig=it's"
    assert redact(f"{spaced}: gone", spaced) == "https://h/a b.csv: gone"
    assert redact("s3://bucket/part-?.csv") == "s3://bucket/part-?.csv"
    assert (
        redact("url='https://h/f?sig=a'. Or postgresql://h/db?password=b.")
        == "url='https://h/f'. Or postgresql://h/db."
    )


def test_a_server_that_fails_or_hangs_is_an_operational_error(web):
    make(web.folder, "a.csv")
    (file,) = locate(url := f"{web.url}/a.csv{SIGNED}")
    web.status = 503
    with pytest.raises(fairmon.OperationalError, match="503"):
        locate(url)
    web.hangs = ("HEAD", "GET")
    with pytest.raises(fairmon.OperationalError, match=r"a\.csv: no answer in 0.1 seconds"):
        locate(url, timeout=0.1)
    with pytest.raises(fairmon.OperationalError, match=r"a\.csv: no answer"), fetched(file, Wanted([]), timeout=0.1):
        pass
