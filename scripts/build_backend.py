"""What pip builds with: scikit-build-core, then auditwheel for the manylinux tag."""

import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import (
    build_editable,
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

POLICY = f"manylinux_2_34_{platform.machine()}"


def _repair(wheel: Path, folder: Path) -> Path:
    """A wheel that fails the audit still serves the machine that built it, under its plain tag."""
    command = [sys.executable, "-m", "auditwheel", "repair", "--plat", POLICY, "-w", str(folder)]
    if subprocess.run([*command, str(wheel)], check=False).returncode != 0:
        print(f"warning: {wheel.name} is not {POLICY}; see above", file=sys.stderr)
        return wheel
    (repaired,) = folder.glob("*.whl")
    return repaired


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, list[str] | str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    with tempfile.TemporaryDirectory() as folder:
        name = build.build_wheel(folder, config_settings, metadata_directory)
        wheel = _repair(Path(folder, name), Path(folder, "repaired"))
        Path(wheel_directory).mkdir(parents=True, exist_ok=True)
        shutil.move(wheel, Path(wheel_directory, wheel.name))
    return wheel.name
