"""Runs every .mlir and .test file under test/, except those in Inputs/ folders."""

import os
import platform
import shutil
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING, Any

import lit.formats

if TYPE_CHECKING:
    config: Any = None  # lit defines it.


def has_hopper_gpu() -> bool:
    if not shutil.which("nvidia-smi"):
        return False
    query = ["nvidia-smi", "--id=0", "--query-gpu=compute_cap", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return answer.stdout.strip() == "9.0"


def has_wheel_toolchain() -> bool:
    """Debian 12's own. A later system's headers ask for a later glibc, whatever we write."""
    return platform.libc_ver() == ("glibc", "2.36") and config.c_compiler.startswith("/usr/")


tests = Path(__file__).resolve().parent

config.name = "qgemm"
config.test_format = lit.formats.ShTest()
config.test_source_root = str(tests)
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]

config.environment["PATH"] = os.pathsep.join(
    [config.qgemm_tools_dir, config.llvm_tools_dir, config.filecheck_dir, os.environ["PATH"]]
)
config.substitutions.append(("%examples", str(tests.parent / "examples")))
config.substitutions.append(("%cmake", config.cmake))
config.substitutions.append(("%cc", config.c_compiler))
config.substitutions.append(("%build", config.build_dir))
# No test reads or writes the user's kernel cache.
config.environment["QGEMM_CACHE_MB"] = "0"

if config.golden_dir:
    config.available_features.add("golden")
    config.substitutions.append(("%golden", config.golden_dir))
if shutil.which("ptxas"):
    config.available_features.add("ptxas")
if has_wheel_toolchain():
    config.available_features.add("wheel-toolchain")
if has_hopper_gpu():
    config.available_features.add("gpu")
