"""The programs that trustream is measured against. Each says why it is set up as it is."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent


@cache
def command(script: str) -> tuple[str, str]:
    """What runs a peer. One that lists its own dependencies gets an environment of its own."""
    path = HERE / script
    if not path.read_text().startswith("# /// script"):
        return sys.executable, str(path)
    uv = os.environ.get("UV") or shutil.which("uv") or sys.exit(f"{script} needs uv on the PATH")
    sync = [uv, "sync", "--quiet", "--compile-bytecode", "--python", sys.executable]
    subprocess.run([*sync, "--script", path], check=True)
    python = subprocess.check_output([uv, "python", "find", "--script", path], text=True)
    return python.strip(), str(path)
