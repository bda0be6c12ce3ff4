"""Fails if a program that follows the last release's user docs no longer compiles.

It takes the Rust blocks of the released README and docs, and the released examples, and checks them
against the library in this checkout. breaks.toml lists what has been broken on purpose.
Any arguments are passed on to `cargo check`.
"""

import io
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

RELEASE = "78b591d"

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "target" / "released"
# rustdoc compiles no block that is marked `ignore`, so the release made no promise for one.
RUST_BLOCK = re.compile(r"^```rust(?:,no_run)?\n(.*?)^```", re.S | re.M)
HIDDEN_LINE_MARK = re.compile(r"^(\s*)#(?: |$)", re.M)


def replace(file: Path, old: str, new: str) -> None:
    text = file.read_text(encoding="utf-8")
    if old not in text:
        sys.exit(f"{file.relative_to(WORK)} of {RELEASE} does not hold {old!r}")
    file.write_text(text.replace(old, new), encoding="utf-8")


def unpack() -> None:
    shutil.rmtree(WORK, ignore_errors=True)
    paths = ["Cargo.toml", "README.md", "docs", "examples"]
    archive = subprocess.run(["git", "archive", RELEASE, *paths], cwd=ROOT, check=True, stdout=subprocess.PIPE)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(WORK, filter="data")


def follow_upgrade_steps() -> None:
    changelog = " ".join((ROOT / "CHANGELOG.md").read_text(encoding="utf-8").split())
    breaks = tomllib.loads((ROOT / ".ci" / "breaks.toml").read_text(encoding="utf-8"))
    for one in breaks.get("break", []):
        if one["step"] not in changelog:
            sys.exit(f"CHANGELOG.md lacks the upgrade step {one['step']!r}")
        for edit in one.get("edits", []):
            replace(WORK / edit["file"], edit["old"], edit["new"])


def write_blocks_as_examples() -> int:
    count = 0
    for page in [WORK / "README.md", *sorted((WORK / "docs").glob("*.md"))]:
        for number, block in enumerate(RUST_BLOCK.findall(page.read_text(encoding="utf-8")), start=1):
            code = HIDDEN_LINE_MARK.sub(r"\1", block)
            if "fn main(" not in code:
                code = f"fn main() {{\n{code}}}\n"
            name = f"{page.stem.lower()}_block_{number}.rs"
            (WORK / "examples" / name).write_text(f"#![allow(unused)]\n{code}", encoding="utf-8")
            count += 1
    return count


def point_at_this_checkout() -> None:
    """Makes the released package a user of today's library, with the dependencies that it had."""
    manifest = WORK / "Cargo.toml"
    targets = re.compile(r'^\[\[(?:bin|test)\]\]\n(?:.+\n)+|^\[\[example\]\]\nname = "store-writer"\n(?:.+\n)+', re.M)
    manifest.write_text(targets.sub("", manifest.read_text(encoding="utf-8")), encoding="utf-8")
    replace(manifest, '[package]\nname = "kube-rearm"', '[package]\nname = "released"')
    replace(manifest, '"benches", ', "")
    library = 'kube-rearm = { path = "../..", features = ["cli", "testing"] }'
    replace(manifest, "[dependencies]\n", f"[dependencies]\n{library}\n")
    replace(WORK / "examples" / "sqs" / "Cargo.toml", 'path = "../.."', 'path = "../../../.."')
    (WORK / "src").mkdir()
    (WORK / "src" / "lib.rs").touch()
    # The versions that the checkout is tested with, so that a new release elsewhere cannot fail this.
    shutil.copy(ROOT / "Cargo.lock", WORK)


if __name__ == "__main__":
    unpack()
    follow_upgrade_steps()
    blocks = write_blocks_as_examples()
    point_at_this_checkout()
    check = ["cargo", "check", "--workspace", "--all-targets", "--features", "released/cli,released/testing"]
    if subprocess.run([*check, *sys.argv[1:]], cwd=WORK, check=False).returncode != 0:
        sys.exit(f"A program of {RELEASE} no longer compiles. Mend that, or list the break in .ci/breaks.toml.")
    print(f"{blocks} blocks and the examples of {RELEASE} compile")
