"""The flame graph page, used in Chromium with a real pointer and real keys."""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import pytest

from browser import Browser, chromium
from harness import unspool
from page_profiles import Sample, save_profile

ROW_HEIGHT = 20
# A hundred samples, so that a count is also a percentage and a place in the graph.
SAMPLES = [
    Sample("main;parse;lex@10", 30),
    Sample("main;parse;lex@20", 10),
    Sample("main;eval;eval;eval;lex@10", 10),
    Sample("main;eval;eval", 15),
    Sample("start;operator++;sys_read_[k]", 10, thread="io", tid=11),
    Sample("App.run_[j]", 12, "java", 20, "java", 20),
    Sample("compile;lex_[i]", 8, "java", 21, "java", 21),
    Sample("[truncated];lex", 5, "java", 21, "java", 21),
]


@pytest.fixture(scope="module")
def browser(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Browser]:
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("chromium is not on PATH")
    with chromium(str(program), tmp_path_factory.mktemp("chromium")) as started:
        yield started


class Page:
    def __init__(self, browser: Browser, directory: Path) -> None:
        self.browser = browser
        self.directory = directory

    def open(self, samples: Iterable[Sample] = SAMPLES) -> Browser:
        profile, page = self.directory / "profile.pb.gz", self.directory / "page.html"
        save_profile(profile, samples)
        unspool("report", profile, "--format", "html", "-o", page)
        self.browser.visit(page.as_uri())
        return self.browser

    def place(self, percent: float, row: int, graph: str = "flame") -> tuple[float, float]:
        """Rows count from the root."""
        scroller = f"#{graph} .scroller"
        box, distance = self.browser.bounds(scroller), (row + 0.5) * ROW_HEIGHT
        return (box["left"] + self.browser.of(scroller, "it.clientWidth") * percent / 100,
                box["bottom"] - distance if graph == "callers" else box["top"] + distance)

    def tooltip(self) -> str:
        """The name and total of the box under the cursor."""
        return ": ".join(self.browser.texts("#tooltip .name, #tooltip .figures tr")[:2])

    def box(self, percent: float, row: int, graph: str = "flame") -> str:
        self.browser.hover(*self.place(percent, row, graph))
        return self.tooltip()

    def pixel(self, percent: float, row: int) -> list[int]:
        """Red, green, blue and alpha, just above the row's labels."""
        return list(self.browser.of("#flame canvas", f"""[...it.getContext('2d').getImageData(
            it.width * {percent / 100}, {row * ROW_HEIGHT + 1} * devicePixelRatio, 1, 1).data]"""))

    def crumbs(self) -> list[str]:
        return self.browser.texts("#crumbs button")

    def search(self, pattern: str) -> str:
        self.browser.of("#search", "it.blur()")
        self.browser.press("/")
        self.browser.type(pattern)
        return self.browser.texts("#matched")[0]


@pytest.fixture
def page(browser: Browser, tmp_path: Path) -> Iterator[Page]:
    browser.errors.clear()
    browser.set_screen()
    yield Page(browser, tmp_path)
    assert browser.errors == []


def test_header_and_legend_sum_up_the_profile(page: Page) -> None:
    browser = page.open()
    assert browser.texts("#summary li") == ["100 samples", "1.50 s duration", "95.0% whole stacks"]
    assert browser.of("#summary li:last-child", "it.title") == "5 samples (5.0%) cut: too-deep"
    assert browser.texts("#legend li") == [
        "native70.0%", "kernel10.0%", "inlined8.0%", "managed12.0%", "truncated5.0%"]


def test_each_kind_has_its_colour(page: Page) -> None:
    page.open()
    native, kernel, managed, inlined, truncated = (
        page.pixel(*at) for at in ((20, 4), (70, 4), (80, 2), (90, 3), (97, 2)))
    assert native[0] > native[1] > native[2]
    assert kernel[2] > kernel[1] and kernel[2] > kernel[0]
    assert managed[1] > managed[0] and managed[1] > managed[2]
    assert min(inlined[1:3]) > inlined[0] + 40
    assert truncated[0] > 2 * max(truncated[1:3])
    assert page.pixel(80, 3)[3] == 0


def test_hover_gives_totals_and_lines(page: Page) -> None:
    browser = page.open()
    assert page.box(20, 4) == "lex: Total 40 samples 40.0%"
    assert browser.texts("#tooltip .origin, #tooltip tr") == [
        "native · /usr/bin/app", "Total 40 samples 40.0%", "Self 40 samples 40.0%",
        "In all stacks 63 samples 63.0%", "src/lex.c:10 30.0%", "src/lex.c:20 10.0%"]
    assert page.box(20, 5) == ""


def test_zoom_by_click_breadcrumb_and_back(page: Page) -> None:
    browser = page.open()
    browser.click_at(*page.place(50, 3))
    assert page.crumbs() == ["all", "server", "main", "eval"]
    assert page.box(39, 5) == "eval: Total 10 samples 10.0%"
    assert page.box(41, 5) == ""
    browser.click("#crumbs li:nth-child(2) button")
    assert page.crumbs() == ["all", "server"]
    browser.click("#back")
    browser.evaluate("new Promise(done => history.state.steps == 1 ? done() : onpopstate = done)")
    assert page.crumbs() == ["all", "server", "main", "eval"]


def test_the_address_restores_the_view_and_may_be_nonsense(page: Page) -> None:
    browser = page.open()
    browser.press("2")
    browser.click_at(*page.place(10, 1, "inverted"))
    page.search("eval")
    address = browser.evaluate("location.href")
    browser.visit(address)
    assert page.crumbs() == ["all", "lex"]
    assert browser.texts("#matched") == ["25.0% in 1 function"]
    browser.visit(address.split("#")[0] + "#view=x&type=9&func=-1&flame=zz.!&search=(")
    assert page.box(50, 0) == "all: Total 100 samples 100%"


def test_search_counts_each_sample_once(page: Page) -> None:
    page.open()
    assert page.search("eval") == "25.0% in 1 function"
    red, green, blue, _ = page.pixel(50, 3)
    assert min(red, blue) > 2 * green
    assert page.pixel(20, 3)[3] < 128
    assert page.search("^(eval|lex)$") == "78.0% in 2 functions"
    assert page.search("app") == "12.0% in 1 function"
    assert page.search("LEX") == "No match"
    assert page.search("r++") == "10.0% in 1 function"
    assert page.search("[truncated]") == "5.0% in 1 function"


def test_inverted_view_starts_at_the_leaves(page: Page) -> None:
    page.open().click("#tab-inverted")
    assert page.box(1, 1, "inverted") == "lex: Total 55 samples 55.0%"
    assert page.box(1, 2, "inverted") == "parse: Total 40 samples 40.0%"
    assert page.box(45, 2, "inverted") == "eval: Total 10 samples 10.0%"
    assert page.box(60, 1, "inverted") == "eval: Total 15 samples 15.0%"


def test_table_sorts_and_counts_recursion_once(page: Page) -> None:
    browser = page.open()
    browser.click("#tab-functions")
    assert browser.texts(".row")[:2] == ["6363.0% 6363.0% lex app", "1515.0% 2525.0% eval app"]
    browser.click("[data-column=total]")
    assert browser.texts(".row .name")[:4] == ["main", "lex", "parse", "eval"]
    browser.click("[data-column=total]")
    assert browser.texts(".row .name")[-1] == "main"
    page.search("^s")
    browser.click("[data-column=name]")
    assert browser.texts(".row .name") == ["start", "sys_read"]


def test_callers_and_callees_of_a_recursive_function(page: Page) -> None:
    browser = page.open()
    browser.click_at(*page.place(50, 4), button="right")
    assert browser.texts(".row[aria-selected=true] .name") == ["eval"]
    assert page.box(50, 1, "callers") == "main: Total 25 samples 25.0%"
    assert page.box(50, 0, "callees") == "eval: Total 25 samples 25.0%"
    assert page.box(10, 3, "callees") == "lex: Total 10 samples 10.0%"
    browser.press("ArrowUp")
    assert page.box(70, 1, "callers") == "eval: Total 10 samples 10.0%"
    assert page.box(85, 1, "callers") == "compile: Total 8 samples 8.0%"


def test_process_and_thread_filters(page: Page) -> None:
    browser = page.open()
    browser.choose("#process", "java, 2 processes")
    assert browser.texts("#summary li")[::2] == ["25 samples", "80.0% whole stacks"]
    browser.choose("#process", "java 21")
    assert page.box(50, 0) == "all: Total 13 samples 100%"
    browser.choose("#process", "server")
    browser.choose("#thread", "io 11")
    assert page.box(50, 4) == "sys_read: Total 10 samples 100%"


def test_values_have_their_units(page: Page) -> None:
    browser = page.open()
    browser.choose("#type", "cpu")
    assert page.box(20, 4) == "lex: Total 80.0 ms 40.0%"
    browser.choose("#type", "space")
    assert page.box(20, 3) == "parse: Total 40.0 GiB 40.0%"


def test_keys_move_zoom_and_open_help(page: Page) -> None:
    browser = page.open()
    browser.press(*["ArrowDown"] * 4, "ArrowRight")
    assert page.tooltip() == "eval: Total 25 samples 25.0%"
    browser.press("Enter", "Backspace")
    assert page.crumbs() == ["all", "server", "main"]
    browser.press("Escape")
    assert page.crumbs() == ["all"]
    page.search("lex")
    browser.press("Enter", "n")
    assert page.tooltip() == "lex: Total 10 samples 10.0%"
    browser.press("c")
    assert page.crumbs() == ["lex"]
    browser.press("?")
    assert browser.texts("#help h2") == ["Reading the graph"]
    browser.press("?")
    assert browser.texts("#help h2") == []


def test_theme_follows_the_system_until_chosen(page: Page) -> None:
    browser = page.open()
    light = page.pixel(20, 4)
    browser.set_screen(theme="dark")
    assert sum(page.pixel(20, 4)) < sum(light) - 75
    browser.press("t")
    assert page.pixel(20, 4) == light


def test_a_narrow_dense_screen(page: Page) -> None:
    browser = page.open()
    browser.set_screen(360, 640, ratio=2)
    assert browser.of("#flame canvas", "it.width / it.clientWidth") == 2
    assert page.box(50, 3) == "eval: Total 25 samples 25.0%"
    browser.press("3")
    assert browser.evaluate("""[...document.body.querySelectorAll('*')]
        .filter(it => it.getBoundingClientRect().right > 360).map(it => it.outerHTML)""") == []


def test_the_leaf_of_a_deep_stack_can_be_reached(page: Page) -> None:
    browser = page.open([Sample("main;" + "down;" * 1022 + "leaf", 1)])
    page.search("leaf")
    browser.press("Enter", "Enter")
    assert page.crumbs() == ["all", "1,021 more", "down", "down", "down", "leaf"]
    outline, graph = browser.bounds("#flame .outline"), browser.bounds("#flame")
    assert graph["top"] <= outline["top"] < outline["bottom"] <= graph["bottom"]
    browser.press("c")
    assert page.box(50, 1, "callers") == "down: Total 1 sample 100%"


def test_an_empty_profile_says_so(page: Page) -> None:
    browser = page.open([])
    for view in "123":
        browser.press(view, "ArrowDown", "Enter", "Backspace", "n", "c", "Escape")
        assert browser.texts("main") == ["This profile holds no samples."]


def test_negative_values_are_counted_and_left_out(page: Page) -> None:
    browser = page.open([Sample("main;grew", 3), Sample("main;shrank", -2)])
    assert page.box(99, 3) == "grew: Total 3 samples 100%"
    assert "1 left out as negative" in browser.texts("#summary li")


@pytest.mark.parametrize(("name", "shown"), [
    ("</script><b>x<!--<script>", "</script><b>x<!--<script>"),
    ('"\\&\n\x1b[31m\udcff\u202eé', '"\\&\\x0a\\x1b[31m\\xff\\u202eé'),
])
def test_names_stay_text(page: Page, name: str, shown: str) -> None:
    browser = page.open([Sample(name, 3, name, 1, name, 1), Sample("main", 1)])
    assert page.box(10, 1) == page.box(10, 2) == f"{shown}: Total 3 samples 75.0%"
    assert browser.texts("#tooltip .lines th") == [f"src/{shown}.c"]
    assert browser.of("#process", "it[1].text") == f"{shown} 1 · 75.0%"
    browser.press("c")
    assert browser.texts(".row .name")[0] == page.crumbs()[0] == shown
    assert browser.evaluate("document.querySelectorAll('script, b:not(#summary b)').length") == 2


def test_a_long_name_loses_its_start_first(page: Page) -> None:
    browser = page.open()
    for name, *shorter in [
        ("llvm::Map<a::B<int>>::find", "llvm::Map<…>::find", "…Map<…>::find", "…find"),
        ("net/http.serve.func1", "…http.serve.func1", "…serve.func1"),
        ("Log::operator<<(std::string)", "…operator<<(std::string)"),
        ("libc.so.6+0x1f0", "…+0x1f0"),
        ("parse.cold",),
    ]:
        assert browser.evaluate(f"[...new Set(formsOf({name!r}))]") == [name, *shorter]


def test_the_page_loads_nothing_and_refuses_other_code(page: Page) -> None:
    browser = page.open()
    address = browser.evaluate("location.href")
    assert browser.requests == [address]
    file = page.directory / "page.html"
    file.write_text(file.read_text().replace("</body>", "<script>self.ran = 1</script></body>"))
    browser.visit(address)
    assert browser.evaluate("self.ran") is None
    assert "Content Security Policy" in browser.errors.pop()


def test_a_profile_of_200_000_nodes(page: Page) -> None:
    """Ten thousand stacks, which part ways at their third frame, of 22."""
    def stack(number: int) -> str:
        tail = (f"f{(number + depth) % 500}" for depth in range(19))
        return ";".join(["main", f"group{number // 100}", f"item{number % 100}", *tail])

    browser = page.open(Sample(stack(number), 1) for number in range(10_000))
    assert browser.evaluate("profile.stacks.count") > 200_000
    assert (page.directory / "page.html").stat().st_size < 1_000_000
    assert page.search("^f7$") == "3.8% in 1 function"
    browser.click_at(*page.place(0.5, 3))
    assert page.box(0.5, 23).endswith("Total 1 sample <0.1%")
    browser.click("#tab-inverted")
    assert page.box(0.1, 19, "inverted").endswith("Total 20 samples 0.2%")


def test_the_strip_picks_a_range_and_the_menu_a_cgroup(page: Page) -> None:
    calm = [Sample("main;calm", 1, time=tenth * 100_000) for tenth in range(15)]
    browser = page.open([*calm, Sample("main;spike", 50, time=650_000, cgroup="/batch")])
    browser.press("s", "ArrowRight")
    assert browser.texts("#range, #summary li:first-child") == ["52 samples", "0.6 s to 0.8 s"]
    browser.press("ArrowLeft")
    assert browser.texts("#range, #summary li:first-child") == ["2 samples", "0.4 s to 0.6 s"]
    browser.press("Escape")
    assert browser.texts("#summary li")[0] == "65 samples"
    box = browser.bounds("#strip")
    for action, share in ("mousePressed", 0.7), ("mouseMoved", 0.4), ("mouseReleased", 0.4):
        browser.call("Input.dispatchMouseEvent", type=action, button="left", clickCount=1,
                     x=box["left"] + share * box["width"], y=box["top"] + 5)
    assert browser.texts("#range, #summary li:first-child") == ["56 samples", "0.6 s to 1.2 s"]
    browser.choose("#cgroup", "/batch")
    assert browser.texts("#summary li")[0] == "50 samples"
