"""Fails if the files of any folder under src/ import each other in a circle, or out of order."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Module = tuple[str, ...]

# Each uses only those before it.
ORDER = "text annotations failure plan lifecycle store history status author managed engine archive query web operator program testing cli".split()
# None of them sees another.
OWNERS = {"watches", "resources", "wakes", "queue", "attempts", "publish", "deletion", "releases", "loops", "telemetry"}

COMMENT_OR_STRING = re.compile(r'''//[^\n]*|r(#+)".*?"\1|\br"[^"]*"|'\\?"'|"(?:\\.|[^"\\])*"''', re.S)
USE = re.compile(r"\b(pub(?:\([^)]*\))?\s+)?use\s+([^;<]+);")


def expand(tree: str) -> list[str]:
    """`a::{b, c::{d, e}}` as `a::b`, `a::c::d` and `a::c::e`."""
    innermost = re.compile(r"([\w:]*)\{([^{}]*)\}")
    tree = re.sub(r"\s+", "", re.sub(r"\s+as\s+", "=", tree))
    while "{" in tree:
        tree = innermost.sub(lambda m: ",".join(m[1] + part for part in m[2].split(",") if part), tree)
    return [path.removesuffix("::self") for path in tree.split(",") if path]


class Crate:
    def __init__(self, root: Path) -> None:
        self.code: dict[Module, str] = {}
        for file in sorted(root.rglob("*.rs")):
            parts = file.relative_to(root).with_suffix("").parts
            if parts[0] != "bin" and not any(part.endswith("tests") for part in parts):
                text = COMMENT_OR_STRING.sub("", file.read_text(encoding="utf-8"))
                module = parts[:-1] if parts[-1] in ("mod", "lib", "main") else parts
                self.code[module] = text.split("#[cfg(test)]\nmod tests {")[0]
        self.aliases: dict[tuple[Module, str], str] = {
            (module, re.split("::|=", path)[-1]): path.split("=")[0]
            for module, text in self.code.items()
            for _, tree in USE.findall(text)
            for path in expand(tree)
        }

    def resolve(self, module: Module, path: str) -> Module:
        """The file that defines what `path` names, through any re-export."""
        for name in path.split("::"):
            if name in ("crate", "super"):
                module = module[:-1] if name == "super" else ()
            elif (*module, name) in self.code:
                module = (*module, name)
            else:
                alias = self.aliases.get((module, name))
                return self.resolve(module, alias) if alias and not alias.startswith(name) else module
        return module

    def imports(self) -> Iterator[tuple[Module, Module]]:
        for module, text in self.code.items():
            used = [path.split("=")[0] for public, tree in USE.findall(text) if not public for path in expand(tree)]
            for path in used + re.findall(r"\b\w+(?:::\w+)+", USE.sub("", text)):
                if (target := self.resolve(module, path)) != module:
                    yield module, target


def faults(root: Path) -> Iterator[str]:
    folders: dict[Module, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for source, target in Crate(root).imports():
        shared = next((n for n, (a, b) in enumerate(zip(source, target)) if a != b), min(len(source), len(target)))
        folder, (user, used) = source[:shared], ((*module, "mod")[shared] for module in (source, target))
        folders[folder][user].add(used)
        if not folder and {user, used} <= set(ORDER) and ORDER.index(user) < ORDER.index(used):
            yield f"{root.joinpath(*source)} uses {used}, which comes after it"
        if folder == ("engine",) and {user, used} <= OWNERS:
            yield f"{root.joinpath(*source)} uses {used}, another owner"
    for folder, graph in folders.items():
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            yield f"{root.joinpath(*folder)} has a circle: {' uses '.join(reversed(error.args[1]))}"


if __name__ == "__main__":
    found = sorted({fault for root in sys.argv[1:] for fault in faults(Path(root))})
    sys.exit("\n".join(found) or None)
