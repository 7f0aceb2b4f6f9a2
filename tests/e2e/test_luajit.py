"""Lua frames, in Debian's LuaJIT and in OpenResty's branch of it."""

import gzip
import os
import re
import shutil
import socket
import subprocess
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pytest

from cases import CASES, CC, Case
from harness import Recorder, Recording, running
from pprof_file import Fields, fields_of, numbers_in, strings_of
from stacks import Stack, assert_share, describe, name_of, total
from unpacked import unpacked

SOURCES = CASES / "runtimes"
KINDS = SOURCES / "luajit_kinds.lua"
MISSING = "[missing lua frames]"
LIBRARIES = "usr/lib/x86_64-linux-gnu"
Frame = tuple[str, str, int, int]  # Name, chunk, line, and the function's first line.


def luajit2() -> Path:
    return unpacked("luajit2", "libluajit2-5.1-2", "libluajit2-5.1-common")


@pytest.fixture(params=["luajit", "luajit2"])
def luajit(request: pytest.FixtureRequest) -> str:
    return "luajit" if request.param == "luajit" else str(luajit2() / "usr/bin/luajit")


def lua_of(stack: Stack) -> str:
    return ";".join(name_of(frame) for frame in stack.frames if frame.endswith("_[j]"))


def captured(recording: Recording) -> Sequence[Stack]:
    """The stacks that have their Lua frames, as nearly all that the kernel walked must."""
    stats = recording.stats
    assert_share([s for s in recording.stacks if s.has_user_stack], 0.99, lambda s: s.whole,
                 "are whole")
    deferred = stats["samples"] - stats["walked_in_kernel"]
    assert stats["missing_managed"] <= deferred + 0.01 * stats["samples"]
    return [s for s in recording.stacks if lua_of(s) and not s.holds(MISSING)]


def lua_frames(profile: Path) -> Counter[tuple[Frame, ...]]:
    """How often each stack of Lua frames was sampled. They are innermost first."""
    content, strings = fields_of(gzip.decompress(profile.read_bytes())), strings_of(profile)

    def parts(parent: Fields, number: int) -> list[Fields]:
        return [fields_of(part) for part in parent[number] if isinstance(part, bytes)]

    def get(part: Fields, number: int) -> int:
        return [0, *numbers_in(part[number])][-1]

    ours = {get(mapping, 1) for mapping in parts(content, 3)
            if strings[get(mapping, 5)] == b"[managed] lua"}
    functions = {get(function, 1): function for function in parts(content, 5)}
    frames = {}
    for location in parts(content, 4):
        if get(location, 2) in ours:
            (line,) = parts(location, 4)
            function = functions[get(line, 1)]
            frames[get(location, 1)] = (strings[get(function, 2)].decode(),
                                        strings[get(function, 4)].decode(),
                                        get(line, 2), get(function, 5))
    counts: Counter[tuple[Frame, ...]] = Counter()
    for sample in parts(content, 2):
        stack = tuple(frames[i] for i in numbers_in(sample[1]) if i in frames)
        counts[stack] += numbers_in(sample[2])[0]
    return counts


@pytest.mark.parametrize("name", ["luajit_traces", "luajit_interpreter"])
def test_a_running_program(luajit: str, name: str, record: Recorder, tmp_path: Path) -> None:
    case = Case(SOURCES / f"{name}.lua", tmp_path)
    with running([luajit, *case.command(60)[1:]]) as target:
        time.sleep(0.2)
        case.judge(record("-F", 999, "-d", 1.2, "-p", target.pid).stacks)


# For each mode: all that can be on the stack under `run`, and what often is.
TRUTHS = {
    "metamethods": ("setmetatable|(__index|__add|__lt|object)(;leaf)?",
                    ["__index;leaf", "__add;leaf", "__lt;leaf", "object;leaf"]),
    "protected": ("x?pcall(;gather(;leaf|;select)?)?|pcall;fail(;leaf|;error)?",
                  ["run;pcall;gather;leaf", "xpcall;gather;leaf", "pcall;fail;error"]),
    "coroutines": ("wrap|pull(;relay(;create|;yield|;resume(;produce(;leaf|;yield)?)?)?)?",
                   ["pull;relay;resume;produce;leaf"]),
    "callbacks": ("new|__index|sort(;compare(;leaf)?)?|qsort(;compare_ints(;leaf)?)?",
                  ["sort;...;compare;leaf", "qsort;...;qsort_r;...;compare_ints;leaf"]),
    "inlined": ("closure|varying(;middle(;root(;cbrt|;__index)?)?)?",
                ["run;varying;middle;root;...;cbrt"]),
    "garbage": ("make(;tostring|;floor)?", ["run;make"]),
    "recursion": ("fib(;fib){0,19}", ["run" + 12 * ";fib"]),
    "exits": ("start", ["run"]),
    "deep": ("descend(;descend){0,1024}(;leaf)?", ["run" + 1025 * ";descend"]),
    "links": ("brief|hop(;brief)?", ["run;hop"]),
}


@pytest.mark.parametrize("mode, jit, branch", [
    *((mode, "-jon", branch) for branch, mode in enumerate(TRUTHS)),
    *((mode, "-joff", branch + 1) for branch, mode in enumerate(list(TRUTHS)[:4]))])
def test_kinds_of_frame(mode: str, jit: str, branch: int, record: Recorder) -> None:
    """The modes take turns between the two branches."""
    program = str(luajit2() / "usr/bin/luajit") if branch % 2 else "luajit"
    stacks = captured(record.launched([program, jit, KINDS, 0.5, mode], "-F", 1999))
    possible, frequent = TRUTHS[mode]
    # Until its chunk has been seen, a function that C calls is known only by its line.
    wrong = [s for s in stacks if s.holds("run") and "<luajit_kinds.lua:" not in lua_of(s)
             and not re.fullmatch(f"<luajit_kinds.lua>;run(;({possible}))?", lua_of(s))]
    assert not wrong, f"these never were on the stack:{describe(wrong)}"
    for chain in frequent:
        assert_share(stacks, 0.01 if len(frequent) > 1 else 0.3,
                     lambda s: s.holds(*chain.split(";")), f"hold {chain[:80]}")


def test_a_trace_that_ends_in_its_own_function(luajit: str, record: Recorder) -> None:
    inner = 1 + next(number for number, line in enumerate(KINDS.read_text().splitlines())
                     if "Reached only through" in line)
    recording = record.launched([luajit, KINDS, 1, "relinks"], "-F", 9999)
    callers = Counter[str]()
    for stack, count in lua_frames(recording.profile).items():
        if len(stack) > 1 and stack[0][0] == "again" and stack[0][2] == inner:
            callers[";".join(frame[0] for frame in stack[1:]).partition(";<")[0]] += count
    assert set(callers) <= {"via;again;run", "warm;run"} and callers["via;again;run"] > 100


@pytest.mark.parametrize("jit", ["-jon", "-joff"])
def test_stacks_agree_with_traceback(jit: str, record: Recorder, tmp_path: Path) -> None:
    # A traceback shortens long paths.
    recording = record.launched(
        ["env", "-C", SOURCES, "luajit", jit, "luajit_traceback.lua", 0.5])
    levels = re.findall(r"\t(.*?)(?::(\d+))?: in (?:function '(.*)'|function <.*:(\d+)>|main)",
                        recording.stdout)
    assert len(levels) == 15, recording.stdout
    stacks = Counter[tuple[Frame, ...]]()
    for stack, count in lua_frames(recording.profile).items():
        if any(frame[0] == "spin" for frame in stack):
            stacks[stack[stack[0][0] == "clock":]] += count
    stack, count = stacks.most_common(1)[0]
    assert count >= 0.9 * stacks.total() and len(stack) == len(levels)
    for (name, chunk, line, first), level in zip(stack, levels):
        its_chunk, its_line, its_name, its_first = level
        assert (chunk or "[C]", line) == (its_chunk, int(its_line or 0))
        assert name == its_name or (not its_name and first == int(its_first or 0))


def test_hottest_functions_agree_with_its_own_profiler(record: Recorder) -> None:
    stacks = captured(record.launched(["luajit", "-jp=fi1", KINDS, 1.5, "shares"], "-F", 999))
    report = subprocess.run(["luajit", "-jp=fi1", KINDS, "1.5", "shares"], text=True, check=True,
                            capture_output=True).stdout
    theirs = {name: int(share) for share, name in re.findall(r"(\d+)%\s+(\w+)", report)}
    assert list(theirs)[:3] == ["heavy", "medium", "light"]
    for name in ("heavy", "medium", "light"):
        ours = 100 * total(s for s in stacks if s.holds(name)) / total(stacks)
        assert abs(ours - theirs[name]) < 10, (name, ours, report)


def test_code_that_takes_the_place_of_other_code(record: Recorder) -> None:
    recording = record.launched(["luajit", KINDS, 1, "reloaded"])
    made = {(stack[0][0], stack[0][2]) for stack in lua_frames(recording.profile)
            if len(stack) == 4 and stack[0][1] == "made" and stack[0][2]}
    assert made == {("first", 2), ("other", 3)}


@pytest.mark.parametrize("linking", ["shared", "static", "luajit2"])
def test_several_vms_in_a_host(linking: str, record: Recorder, tmp_path: Path) -> None:
    library = "-l:libluajit-5.1.a -lm" if linking == "static" else "-lluajit-5.1"
    if linking == "luajit2":
        library += f" -Wl,-rpath,{luajit2() / LIBRARIES}"
    case = Case(SOURCES / "luajit_host.c", tmp_path)
    subprocess.run(f"{CC} -o {case.program} {case.source} {library}", shell=True, check=True)
    case.judge([s for s in captured(record.launched(case.command(1), "-F", 999))
                if not s.holds("outer", "enter", "enter_other", "load")])


def test_a_deferred_walk_passes_traces_and_says_what_is_missing(record: Recorder) -> None:
    for mode in ("garbage", "exits"):
        with running(["luajit", KINDS, 60, mode]) as target:
            time.sleep(0.2)
            recording = record("--engine", "user", "-d", 0.7, "-p", target.pid)
        assert_share(recording.stacks, 0.99, lambda s: s.whole and s.holds("lua_pcall", MISSING),
                     "are whole, and lack their Lua frames")
        assert not any(s.holds("run") for s in recording.stacks)


def test_an_unknown_build_gives_native_frames_and_one_message(record: Recorder,
                                                              tmp_path: Path) -> None:
    """One instruction of the interpreter is given its other encoding."""
    code = Path(str(shutil.which("luajit"))).read_bytes()
    program = tmp_path / "other"
    rest = bytes.fromhex("4889ef f7de")
    program.write_bytes(code.replace(b"\x89\xc6" + rest, b"\x8b\xf0" + rest))
    program.chmod(0o755)
    recording = record.launched([program, "-joff", KINDS, 0.3, "recursion"])
    assert recording.stderr.count("this build of LuaJIT cannot be read") == 1
    assert not any(map(lua_of, recording.stacks))
    assert_share(recording.stacks, 0.8, lambda s: s.whole and s.holds("lua_pcall"), "are whole")


NGINX = """
load_module {root}/usr/lib/nginx/modules/ndk_http_module.so;
load_module {root}/usr/lib/nginx/modules/ngx_http_lua_module.so;
daemon off;
pid nginx.pid;
events {{}}
http {{
  access_log off;
  {paths}
  lua_package_path "{sources}/?.lua;{root}/usr/share/lua/5.1/?.lua";
  lua_shared_dict counts 1m;
  init_by_lua_block {{ require("luajit_nginx") }}
  server {{
    listen 127.0.0.1:{port};
    location / {{ content_by_lua_block {{ require("luajit_nginx").serve() }} }}
  }}
}}
"""


def test_nginx_under_load(record: Recorder, tmp_path: Path) -> None:
    root = unpacked("nginx", "libnginx-mod-http-lua", "libnginx-mod-http-ndk", "lua-resty-core",
                    "lua-resty-lrucache", "libpcre3", "wrk")
    libraries = [luajit2() / LIBRARIES, root / "lib/x86_64-linux-gnu"]
    environment = {**os.environ, "LD_LIBRARY_PATH": ":".join(map(str, libraries))}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    paths = " ".join(f"{kind}_temp_path {kind};"
                     for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (tmp_path / "nginx.conf").write_text(
        NGINX.format(root=root, sources=SOURCES, port=port, paths=paths))
    with running([root / "usr/sbin/nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"],
                 env=environment) as server:
        while not (tmp_path / "nginx.pid").exists():
            assert server.poll() is None
            time.sleep(0.05)
        with running([root / "usr/bin/wrk", "-t1", "-c16", "-d60s",
                      f"http://127.0.0.1:{port}/?name=x"], env=environment):
            time.sleep(0.5)
            recording = record("-F", 999, "-d", 5, "-p", server.pid)
    stacks, stats = captured(recording), recording.stats
    assert stats["walked_in_kernel"] >= 0.95 * stats["samples"]
    assert_share(stacks, 0.5,
                 lambda s: s.holds("ngx_http_lua_run_thread", "...", "serve", "render"),
                 "are in the handler")
    assert any(s.holds("serve", "render", "...", "ngx_http_lua_ffi_md5") for s in stacks)
