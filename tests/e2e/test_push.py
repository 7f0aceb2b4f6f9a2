"""`unspool agent --push`, against a receiver on loopback."""

import base64
import os
import shutil
import socket
import ssl
import subprocess
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from email.utils import formatdate
from pathlib import Path
from typing import Any

import pytest

from agent_support import SPIN, on_small_disk, own_cgroup, wait_for
from harness import IN_GUEST, TIMEOUT, UNSPOOL, Word, running, unspool
from pprof_file import Builder, field
from push_receiver import METHOD, Answer, Pprof, Receiver, Upload

pytestmark = pytest.mark.bpf

SECOND = 10**9
NEW_YEAR = 1577836800 * SECOND  # 2020


class Agent:
    """One directory, and the agents that run on it in turn. They profile a busy shell."""

    def __init__(self, home: Path, receiver: Receiver, stack: ExitStack) -> None:
        self.directory, self._home = home / "profiles", home
        self._receiver, self._stack = receiver, stack
        self.directory.mkdir()
        self.target = stack.enter_context(running(SPIN))

    def start(self, *options: Word, url: str = "", interval: str = "100ms",
              env: Mapping[str, str] | None = None, prefix: Sequence[Word] = ()) -> None:
        target: list[Word] = [] if "--cgroup" in options else ["-p", self.target.pid]
        (self._home / "metrics").unlink(missing_ok=True)
        with (self._home / "log").open("w") as log:
            self.process = self._stack.enter_context(running(
                [*prefix, UNSPOOL, "agent", "--dir", self.directory, *target, "-F", 99,
                 "--interval", interval, "--metrics", self._home / "metrics",
                 "--push", url or self._receiver.url, *options],
                stderr=log, env={**os.environ, **(env or {})}))
        wait_for(lambda: "profiling" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log

    def stop(self) -> None:
        self.process.terminate()
        assert self.process.wait(TIMEOUT) == 0, self.log

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def drain(self) -> None:
        """Waits until every file so far has been dealt with, and stops."""
        names = [path.name for path in self.files]
        wait_for(lambda: all((self.directory / ".pushed" / name).exists() for name in names))
        self.stop()

    @property
    def log(self) -> str:
        return (self._home / "log").read_text()

    @property
    def metrics(self) -> str:
        return (self._home / "metrics").read_text()

    def metric(self, name: str) -> float:
        values = dict(line.split() for line in self.metrics.splitlines() if line[0] != "#")
        return float(values[f"unspool_agent_push_{name}"])

    @property
    def files(self) -> list[Path]:
        return sorted(self.directory.glob("*.pb.gz"))

    def wait_for_files(self, more: int) -> None:
        count = len(self.files) + more
        wait_for(lambda: len(self.files) >= count)

    def seed(self, second: int, builder: Builder | None = None, year: int = 2020) -> Path:
        """Leaves a file as an earlier agent would have."""
        if not builder:
            builder = Builder()
            builder.sample(["main", f"work{second}"], 5, labels={"process": "seed"})
        builder.body.append(field(9, NEW_YEAR + (second + (year - 2020) * 366 * 86400) * SECOND))
        name = f"unspool-{year}0101T0000{second:02}.000Z-1000ms.pb.gz"
        return builder.save(self.directory / name)

    def assert_all_arrived(self) -> None:
        saved = {pprof.time: pprof.totals()
                 for pprof in (Pprof(path.read_bytes()) for path in self.files)}
        arrived: dict[int, Counter[Any]] = {}
        for upload in self._receiver.taken():
            arrived.setdefault(upload.pprof.time, Counter()).update(upload.pprof.totals())
        assert len(saved) == len(self.files) and any(saved.values())
        assert arrived == saved, self.log


@pytest.fixture
def receiver() -> Iterator[Receiver]:
    made = Receiver()
    yield made
    made.close()
    assert made.faults == []


@pytest.fixture
def agent(tmp_path: Path, receiver: Receiver) -> Iterator[Agent]:
    with ExitStack() as stack:
        yield Agent(tmp_path, receiver, stack)


def seeded(receiver: Receiver) -> list[Upload]:
    return [u for u in receiver.taken() if u.pprof.time < NEW_YEAR + 60 * SECOND]


def test_profiles_wait_while_the_server_is_down_and_arrive_oldest_first(
        agent: Agent, receiver: Receiver) -> None:
    agent.start("--label", "region=north", "--push-tenant", "team-a",
                url=f"{receiver.url}/prefix/")
    wait_for(lambda: agent.metric("waiting_profiles") >= 3 and agent.metric("failures_total"))
    receiver.start()
    wait_for(lambda: agent.metric("sent_profiles_total") >= 3)
    agent.stop()
    agent.assert_all_arrived()
    times = [upload.pprof.time for upload in receiver.uploads]
    assert times == sorted(set(times))
    assert agent.log.count("profiles wait on disk") == 1 and "answers again" in agent.log
    upload = next(upload for upload in receiver.uploads if upload.series())
    assert (upload.path, upload.headers["x-scope-orgid"]) == (f"/prefix{METHOD}", "team-a")
    assert "authorization" not in upload.headers
    assert upload.labels.items() >= {("__name__", "process_cpu"), ("__delta__", "false"),
                                     ("host", socket.gethostname()), ("process", "sh"),
                                     ("region", "north")}
    message, text = upload.pprof.message, upload.pprof.strings
    assert [f"{text[kind.type]}:{text[kind.unit]}"
            for kind in (*message.sample_type, message.period_type)] == [
                "samples:count", "cpu:nanoseconds", "cpu:nanoseconds"]


def test_errors_are_retried_ever_later_and_retry_after_is_honoured(
        agent: Agent, receiver: Receiver) -> None:
    until = 0

    def answer(upload: Upload) -> Answer:
        nonlocal until
        count = len(receiver.uploads)
        if count == 5:
            until = int(upload.arrived) + 2
            return Answer(429, {"Retry-After": formatdate(until, usegmt=True)})
        return {0: Answer(500), 1: Answer(503),
                3: Answer(429, {"Retry-After": "1"})}.get(count, Answer())

    receiver.answer = answer
    receiver.start()
    agent.start()
    wait_for(lambda: len(receiver.uploads) > 6)
    agent.drain()
    agent.assert_all_arrived()
    times = [upload.arrived for upload in receiver.uploads]
    assert len({upload.id for upload in receiver.uploads[:3]}) == 1
    assert times[1] - times[0] >= 0.12 and times[2] - times[1] >= 0.25
    assert times[4] - times[3] >= 1 and times[6] >= until
    assert agent.metric("failures_total") == 4


def test_a_server_that_hangs_holds_up_neither_sampling_nor_a_retry(
        agent: Agent, receiver: Receiver) -> None:
    receiver.play(Answer(hangs=True))
    receiver.start()
    agent.start("--push-timeout", "10m")
    wait_for(lambda: receiver.uploads)
    agent.wait_for_files(3)
    assert len(receiver.uploads) == 1
    agent.kill()
    receiver.play(Answer(hangs=True))
    agent.start("--push-timeout", "5s" if IN_GUEST else "500ms")
    agent.drain()
    agent.assert_all_arrived()
    assert "timed out" in agent.log
    assert len({upload.id for upload in receiver.uploads[:3]}) == 1


def test_nothing_is_lost_to_kills_and_little_is_repeated(agent: Agent, receiver: Receiver) -> None:
    def slowly(upload: Upload) -> Answer:
        time.sleep(0.05)
        return Answer()

    for second in range(20):
        agent.seed(second)
    receiver.answer = slowly
    receiver.start()
    for pause in (0, 0.07, 0.33):
        agent.start()
        time.sleep(pause)
        agent.kill()
    receiver.play()
    agent.start()
    agent.drain()
    agent.assert_all_arrived()
    assert len(receiver.uploads) <= len(agent.files) + 3


def test_files_from_before_the_last_one_sent_are_sent_too(agent: Agent, receiver: Receiver) -> None:
    """So it looks after the clock has stepped back."""
    agent.seed(0, year=2100)
    receiver.start()
    agent.start()
    agent.wait_for_files(1)
    agent.drain()
    agent.seed(0)
    agent.start()
    agent.drain()
    agent.assert_all_arrived()
    assert len(receiver.uploads) == len(agent.files)


def test_a_refused_or_damaged_profile_blocks_nothing(agent: Agent, receiver: Receiver) -> None:
    old, also_old, large, damaged, _ = [agent.seed(second) for second in range(5)]
    agent.seed(5).rename(agent.directory / "private")
    (agent.directory / old.name.replace("00.000", "05.000")).symlink_to("private")
    damaged.write_bytes(damaged.read_bytes()[:-20])
    too_old = Answer(400, body='{"code":"invalid_argument","message":"too old"}')
    receiver.play(too_old, too_old, Answer(413))
    receiver.start()
    agent.start()
    wait_for(lambda: agent.metric("sent_profiles_total"))
    agent.stop()
    assert agent.metric("refused_profiles_total") == 3
    assert agent.metric("unreadable_profiles_total") == 1
    assert all(path.exists() and path.name in agent.log for path in (old, large, damaged))
    assert agent.log.count("too old") == 1 and also_old.exists()
    agent.start()
    agent.stop()
    assert [upload.pprof.time for upload in seeded(receiver)] == [NEW_YEAR + 4 * SECOND]


def test_a_wrong_set_up_keeps_profiles_waiting_and_no_other_address_is_tried(
        agent: Agent, receiver: Receiver) -> None:
    other = Receiver()
    other.start()
    wrong = [Answer(403), Answer(404), Answer(307, {"Location": other.url + METHOD}),
             Answer(200, {"Content-Type": "text/html"}, "<p>Log in"),
             Answer(400, body="Client sent an HTTP request to an HTTPS server.")]
    for second in range(len(wrong)):
        agent.seed(second)
    receiver.play(*(answer for fault in wrong for answer in (fault, Answer())))
    receiver.start()
    try:
        agent.start(env={"http_proxy": other.url, "ALL_PROXY": other.url, "no_proxy": "",
                         "NO_PROXY": ""})
        agent.drain()
        agent.assert_all_arrived()
        assert agent.metric("failures_total") == len(wrong) and not other.uploads
        agent.start("--push-proxy", other.url, env={"no_proxy": "*"})
        agent.stop()
        assert other.uploads[0].path == receiver.url + METHOD
    finally:
        other.close()


def test_profiles_deleted_for_the_cap_are_counted_and_leave_no_marks(
        agent: Agent, receiver: Receiver) -> None:
    agent.start("--max-size", "1")
    wait_for(lambda: agent.metric("dropped_profiles_total") >= 2)
    receiver.start()
    wait_for(lambda: agent.metric("sent_profiles_total") >= 2)
    agent.stop()
    assert agent.log.count("deleted before it could be sent") == 1
    assert set(os.listdir(agent.directory / ".pushed")) == {path.name for path in agent.files}


def test_a_cgroup_is_pushed_from_a_directory_that_is_replaced(
        agent: Agent, receiver: Receiver, tmp_path: Path) -> None:
    token, marks = tmp_path / "token", agent.directory / ".pushed"
    token.write_text("secret")
    with own_cgroup() as group, running(SPIN) as spinner:
        (group / "web.service").mkdir()
        (group / "web.service/cgroup.procs").write_text(str(spinner.pid))
        agent.start("--cgroup", group, "--push-token-file", token)
        wait_for(lambda: agent.metric("failures_total"))
        token.unlink()
        left_behind = agent.directory.rename(tmp_path / "moved")
        agent.wait_for_files(1)
        token.write_text("secret")
        receiver.start()
        wait_for(lambda: agent.metric("sent_profiles_total"))
        shutil.rmtree(marks.rename(tmp_path / "marks"))
        agent.wait_for_files(2)
        agent.stop()
    agent.assert_all_arrived()
    assert agent.metric("dropped_profiles_total") == len(list(left_behind.glob("*.pb.gz"))) > 0
    assert (marks / agent.files[-1].name).exists()
    assert {u.labels["service_name"] for u in receiver.taken() if u.series()} == {"web"}


def test_a_lower_cap_mends_a_full_disk_despite_a_file_that_cannot_be_deleted(
        agent: Agent, receiver: Receiver) -> None:
    stuck, old, last = (f"unspool-20200101T00000{i}.000Z-1000ms.pb.gz" for i in range(3))
    # No byte and no inode is left, be it for a profile, the metrics or the marks.
    prefix = on_small_disk(
        agent.directory, f"touch .unspool-agent.lock {stuck} {last}; mount --bind {stuck} {stuck}; "
        f"truncate -s 1M {stuck}; fallocate -l 1M {old}; touch $(seq -f "
        "unspool-20190101T000000.%03gZ-1ms.pb.gz 999) 2>&- || :")
    receiver.start()
    agent.start("--max-size", "100K", "--metrics", agent.directory / "metrics", prefix=prefix)
    inside = Path(f"/proc/{agent.process.pid}/root{agent.directory}")
    wait_for(lambda: receiver.taken() and (inside / "metrics").exists())
    assert [(inside / name).exists() for name in (stuck, old, last)] == [True, False, True]
    with pytest.raises(OSError, match="No space"):
        (inside / "filler").write_bytes(bytes(2 << 20))
    wait_for(lambda: "pb.gz: No space left" in agent.log)
    (inside / "filler").unlink()
    agent.stop()
    assert "cannot delete" in agent.log and "metrics: No space left" in agent.log


def test_a_token_is_read_again_and_never_shown(
        agent: Agent, receiver: Receiver, tmp_path: Path) -> None:
    def check(upload: Upload) -> Answer:
        given = upload.headers["authorization"]
        if given == "Bearer second-secret":
            return Answer()
        return Answer(401 if receiver.uploads else 500, body=f'{{"code":"{given[7:]}"}}')

    token = tmp_path / "token"
    token.write_text("first-secret\n")
    receiver.answer = check
    receiver.start()
    agent.start("--push-token-file", token)
    wait_for(lambda: "check the credentials" in agent.log)
    assert receiver.uploads[0].headers["authorization"] == "Bearer first-secret"
    token.write_text("second-secret")
    agent.drain()
    agent.assert_all_arrived()
    assert "secret" not in agent.log + agent.metrics and "unencrypted" in agent.log


def certificate(path: Path, name: str) -> Path:
    """A self-signed one, with its key beside it."""
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:prime256v1", "-nodes", "-subj", f"/CN={path.name}",
                    "-addext", f"subjectAltName={name}", "-days", "2", "-out", path,
                    "-keyout", path.with_suffix(".key")], check=True, capture_output=True)
    return path


@pytest.mark.parametrize("library", ["libcurl.so.4", "libcurl-gnutls.so.4"])
def test_tls_checks_both_sides(library: str, agent: Agent, receiver: Receiver, tmp_path: Path,
                               monkeypatch: pytest.MonkeyPatch) -> None:
    installed = next(Path("/usr/lib").glob(f"*/{library}"), None)
    if not installed:
        pytest.skip(f"{library} is not installed")
    (tmp_path / "libcurl.so.4").symlink_to(installed)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    server = certificate(tmp_path / "server", "IP:127.0.0.1")
    misnamed = certificate(tmp_path / "misnamed", "DNS:elsewhere.invalid")
    client = certificate(tmp_path / "client", "DNS:client.invalid")
    identity: list[Word] = ["--push-cert", client, "--push-key", client.with_suffix(".key")]
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_verify_locations(client)
    receiver.start(tls)
    agent.seed(0)
    failures: list[tuple[Path, list[Word], str]] = [
        (misnamed, ["--push-ca", misnamed, *identity], "target host"),
        (server, identity, "certificate"),
        (server, ["--push-ca", server], "profiles wait")]
    for shown, options, message in failures:
        tls.load_cert_chain(shown, shown.with_suffix(".key"))
        agent.start(*options)
        agent.stop()
        assert message in agent.log and not receiver.uploads
    (tmp_path / "login").write_text("123:pass:word\n")
    agent.start("--push-ca", server, *identity, "--push-basic-auth-file", tmp_path / "login")
    agent.drain()
    agent.assert_all_arrived()
    assert {upload.headers["authorization"] for upload in receiver.uploads} == {
        "Basic " + base64.b64encode(b"123:pass:word").decode()}


def test_each_service_has_a_name_and_threads_make_no_series(
        agent: Agent, receiver: Receiver) -> None:
    box = "ab12" * 16
    # The labels in the file; the service; those that change on the way.
    cases: list[tuple[dict[str, str], str, dict[str, str]]] = [
        ({"process": "worker", "unit": "nginx.service"}, "nginx", {}),
        ({"process": "postgres", "unit": "pg@15-main.service"}, "pg", {}),
        ({"process": "ssh", "unit": "sshd@7-10.0.0.1:22-10.0.0.2:4567.service"}, "sshd",
         {"unit": "sshd@.service"}),
        ({"process": "vim", "unit": "session-7.scope"}, "vim", {"unit": ""}),
        ({"process": "make", "unit": "run-u12.service"}, "make", {"unit": ""}),
        ({"process": "java", "unit": "containerd.service", "container": box, "pod": "1-2"},
         "java", {}),
        ({"process": "php", "container": "shop"}, "shop", {}),
        ({"process": "kworker/3:1-events"}, "kworker", {"process": "kworker"}),
        ({"process": "x", "service_name": "chosen", "note": "é" * 2000, "a b": "c"}, "chosen",
         {"note": "é" * 511, "a b": ""}),
        ({}, "other", {}),
    ]
    builder = Builder()
    expected = {}
    for labels, service, changed in cases:
        for tid in range(1, 4):
            nameless = builder.location(builder.mapping("/lib/libx.so"), 0x1234)
            builder.sample(["main", nameless], 2, labels={
                **labels, "host": "h", "pid": tid, "tid": tid, "thread": f"pool-{tid}",
                "cgroup": f"/{tid}"})
        sent = {**labels, **changed, "service_name": service, "host": "h",
                "__name__": "process_cpu", "__delta__": "false"}
        expected[frozenset((key, text) for key, text in sent.items() if text)] = 6
    agent.seed(0, builder)
    receiver.play(Answer(), Answer(), Answer(429))
    receiver.start()
    agent.start()
    agent.drain()
    uploads = seeded(receiver)
    assert sum((upload.series() for upload in uploads), Counter()) == expected
    assert {stack for u in uploads for _, stack in u.pprof.totals()} == {("libx.so+0x1234", "main")}
    assert len(receiver.uploads) == len(receiver.taken()) + 1, "only the failed part is repeated"


def test_large_profiles_are_split_and_series_are_capped(agent: Agent, receiver: Receiver) -> None:
    many, long, wide = Builder(), Builder(), Builder()
    frames = [many.frame(f"f{i}") for i in range(130)]
    for outer in frames:
        for inner in frames:
            many.sample([outer, inner], 1, labels={"process": "many"})
    for i in range(600):
        long.sample([f"{i}" + "x" * 4000], 1, labels={"process": "long"})
    for i in range(1, 301):
        wide.sample(["main"], i, labels={
            "process": f"job{i}", **{f"k{key}": "v" for key in range(40)}, "host": "h"})
    files = [agent.seed(second, builder) for second, builder in enumerate((many, long, wide))]
    receiver.start()
    agent.start()
    agent.drain()
    for path in files:
        saved = Pprof(path.read_bytes())
        parts = [u for u in seeded(receiver) if 0 <= u.pprof.time - saved.time < SECOND]
        assert sum((part.pprof.totals() for part in parts), Counter()) == saved.totals()
        assert len({(u.labels["service_name"], u.pprof.time // 10**6) for u in parts}) == len(parts)
    assert {u.labels["service_name"] for u in parts} == {"other"} | {
        f"job{i}" for i in range(301 - 64, 301)}
    assert {part.labels["host"] for part in parts} == {"h"}
    assert sum(len(part.series()) for part in parts) == 256 + 1


@pytest.mark.parametrize("options, status, message", [
    ("--push ftp://127.0.0.1", 2, "http:// or https://"),
    ("--push http://me:secret@127.0.0.1", 2, "password in a URL"),
    ("--push URL/?token=secret", 2, "without a query"),
    ("--push http://", 2, "no host"),
    ("--push-tenant a", 2, "need --push"),
    ("--push URL --push-tenant a|b", 2, "letters, digits"),
    ("--push URL --push-ca lines", 2, "https://"),
    ("--push URL --push-token-file a --push-basic-auth-file b", 2, "not both"),
    ("--push URL --push-token-file absent", 1, "absent: No such file"),
    ("--push URL --push-token-file lines", 1, "one line"),
    ("--push URL --push-basic-auth-file word", 1, "USER:PASSWORD"),
    ("--push https://127.0.0.1:PORT --push-cert locked", 1, "must not be encrypted"),
    ("--push URL:x", 1, "not a valid URL"),
])
def test_bad_options_are_refused_without_showing_a_secret(
        options: str, status: int, message: str, receiver: Receiver, tmp_path: Path) -> None:
    (tmp_path / "lines").write_text("secret\nX-Other: header\n")
    (tmp_path / "word").write_text("secret\n")
    (tmp_path / "locked").write_text("-----BEGIN ENCRYPTED PRIVATE KEY-----\n")
    options = options.replace("URL", receiver.url).replace("PORT", str(receiver.port))
    with running(["sleep", 60]) as target:
        done = unspool("agent", "--dir", "profiles", "-p", target.pid, "-d", "0.1",
                       *options.split(), status=status, cwd=tmp_path)
    assert message in done.stderr and "secret" not in done.stderr
