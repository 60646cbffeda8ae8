"""Fails if a folder of the tree at the given root includes a header of a later one.

The order is that of lib/CMakeLists.txt, with dialects/ just before Schedule. The headers in
include/qgemm/X belong to X.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def read_order(root: Path) -> list[str]:
    text = (root / "lib/CMakeLists.txt").read_text()
    order = re.findall(r"^add_subdirectory\((\w+)\)", text, re.MULTILINE)
    order.insert(order.index("Schedule"), "dialects")
    return order


def find_owner(root: Path, path: Path) -> str | None:
    """The folder that a file belongs to, whether or not the file is generated."""
    match path.relative_to(root).parts if path.is_relative_to(root) else ():
        case ("dialects", _, *_):
            return "dialects"
        case ("lib", folder, _, *_) | ("include", "qgemm", folder, _, *_):
            return str(folder)
        case ("include", "qgemm", "qgemm.h"):
            return "CAPI"
    return None


def locate(root: Path, source: Path, name: str) -> Path:
    if name.startswith("qgemm/"):
        return (root / "include" / name).resolve()
    if (root / "dialects" / name.split("/")[0]).is_dir() and not name.startswith("."):
        return (root / "dialects" / name).resolve()
    return (source.parent / name).resolve()


def find_faults(root: Path, sources: list[Path]) -> Iterator[str]:
    order = read_order(root)
    for source in sources:
        owner = find_owner(root, source)
        if owner not in order:
            yield f"{source.relative_to(root)} is in no folder of lib/CMakeLists.txt"
            continue
        for name in INCLUDE.findall(source.read_text()):
            other = find_owner(root, locate(root, source, name))
            if other and other not in order[: order.index(owner) + 1]:
                yield f"{source.relative_to(root)} includes {name}, but {other} is after {owner}"


def main() -> None:
    root = Path(sys.argv[1]).resolve()
    sources = sorted(
        path
        for top in ("dialects", "include", "lib")
        for path in (root / top).rglob("*")
        if path.suffix in (".cpp", ".h")
    )
    faults = list(find_faults(root, sources))
    print(*faults, f"{len(sources)} files, {len(faults)} faults", sep="\n")
    sys.exit(1 if faults else 0)


main()
