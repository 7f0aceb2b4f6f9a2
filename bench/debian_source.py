"""Programs that a measure builds both ways come from Debian's source packages."""

from pathlib import Path

from harness import CannotMeasure, run

FRAME_POINTER_FLAGS = {"without": ["-fomit-frame-pointer"],
                       "with": ["-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer"]}


def unpack(package: str, scratch: Path) -> Path:
    """Asks the machine's own Debian mirror, and leaves the machine's apt state alone."""
    targets = run(["apt-get", "indextargets", "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)",
                   "Identifier: Packages", "Origin: Debian", "Component: main"])
    if not targets:
        raise CannotMeasure("apt knows no Debian mirror; run `apt-get update`")
    (scratch / "sources.list").write_text(
        "".join(f"deb-src {line}\n" for line in sorted(set(targets.splitlines()))))
    for folder in "lists/partial", "cache", "parts", "source":
        (scratch / folder).mkdir(parents=True)
    apt = ["env", "-C", str(scratch), "apt-get", "-qq",
           f"-oDir::Etc::SourceList={scratch}/sources.list",
           f"-oDir::Etc::SourceParts={scratch}/parts", f"-oDir::State::Lists={scratch}/lists",
           f"-oDir::Cache={scratch}/cache"]
    run([*apt, "update"])
    run([*apt, "source", "--download-only", package])
    run(["tar", "-C", scratch / "source", "--strip-components=1", "-xf",
         next(scratch.glob(f"{package}_*.orig.tar.?z"))])
    return scratch / "source"
