"""Follows docs/tutorial.md as it is printed, in an empty folder: testbed/run exec python testbed/tutorial.py

A block with `file=` is saved, and an `sh` block is run. In a `console` block each `$` line is run, and each
other line must be in what that prints. There `…` stands for any text.
"""

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BLOCK = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.M | re.S)
PROLOGUE = """
set -euo pipefail
trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT
expect() { grep -qP -- "$1" <<<"$printed" || { echo "the tutorial shows what was not printed: $1" >&2; exit 1; }; }
"""


def commands(info: str, text: str) -> Iterator[str]:
    if "file=" in info:
        name = info.split("file=")[1]
        yield f"printf %s {shlex.quote(text)} >{name}"
        if name == "Cargo.toml":
            # The versions that the checkout is tested with, so that a new release elsewhere cannot fail this.
            yield f"cp {shlex.quote(str(ROOT / 'Cargo.lock'))} ."
    elif info == "sh":
        yield text
    elif info == "console":
        for line in text.splitlines():
            if line.startswith("$ "):
                yield f'printed=$({line[2:]}); echo "$printed"'
            else:
                yield f"expect {shlex.quote('.*'.join(re.escape(part) for part in line.split('…')))}"


def main() -> None:
    blocks = BLOCK.findall((ROOT / "docs/tutorial.md").read_text(encoding="utf-8"))
    script = PROLOGUE + "\n".join(command for info, text in blocks for command in commands(info, text))
    # The README's operator is built there too, so most of the crates are.
    shared = {"CARGO_TARGET_DIR": str(ROOT / "target/newcomer"), "CARGO_PROFILE_DEV_DEBUG": "false"}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kube-rearm").symlink_to(ROOT)
        subprocess.run(["bash", "-c", script], cwd=folder, env=os.environ | shared, check=True)


if __name__ == "__main__":
    main()
