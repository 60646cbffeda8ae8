#!/usr/bin/env bash
# Installs what is missing to build and test qgemm, and says what it installs.
#
#   scripts/setup.sh [--fit | --test | --lint | --engines]
#
# --fit adds SciPy, --test PyTorch and Transformers too, and --lint the linters
# as well.
# --engines adds the serving engines that qgemm plugs into.
#
# LLVM comes from apt where apt has MLIR 22 and we may use it, and otherwise from
# conda-forge. QGEMM_PACKAGES=apt or conda decides instead. Everything but apt's
# packages goes into .toolchain/, with links in .toolchain/bin for the Makefile.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
toolchain=$root/.toolchain
conda_prefix=$toolchain/conda
micromamba_release=https://github.com/mamba-org/micromamba-releases/releases/latest/download

apt_packages=(
  cmake ninja-build ccache clang-22 lld-22 libclang-rt-22-dev llvm-22-dev
  llvm-22-tools libmlir-22-dev mlir-22-tools libgtest-dev libgmock-dev
  libzstd-dev zlib1g-dev python3-venv)
conda_packages=(
  cmake ninja ccache clangxx=22 lld=22 compiler-rt=22 llvmdev=22 llvm-tools=22
  mlir=22 lit gtest gmock zlib zstd libxml2-devel python)
engines=false
fit=false
lint=false
torch=false

say() { echo "setup: $*" >&2; }
die() { say "error: $*"; exit 1; }
has() { command -v "$1" >/dev/null; }

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Shows a command's output only if it fails.
quietly() {
  "$@" >"$toolchain/setup.log" 2>&1 || {
    tail -n 30 "$toolchain/setup.log" >&2
    die "'$*' failed"
  }
}

# link FOLDER NAME...
link() {
  local folder=$1 name
  shift
  for name; do
    if [[ -e $folder/$name ]]; then ln -sf "$folder/$name" "$toolchain/bin/"; fi
  done
}

link_llvm() {
  link "$1" clang clang++ ld.lld llvm-strip llvm-symbolizer clang-format \
    clang-tidy run-clang-tidy
}

list_missing_apt_packages() {
  local package
  for package in "${apt_packages[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      echo "$package"
  done
}

# Fails, having installed nothing, if apt cannot supply the toolchain.
install_from_apt() {
  has apt-get || return 1
  local missing
  mapfile -t missing < <(list_missing_apt_packages)
  if ((${#missing[@]} > 0)); then
    as_root true 2>/dev/null || return 1
    say "updating apt's package lists"
    # One dead repository fails the update, and may not be one that we need.
    as_root apt-get update >"$toolchain/setup.log" 2>&1 || true
    apt-get install --simulate "${missing[@]}" >/dev/null 2>&1 || return 1
    say "installing with apt: ${missing[*]}"
    quietly as_root env DEBIAN_FRONTEND=noninteractive \
      apt-get install --yes --no-install-recommends "${missing[@]}"
  fi
  link_llvm /usr/lib/llvm-22/bin
  ln -sfn /usr/lib/llvm-22 "$toolchain/llvm"
  python=/usr/bin/python3
}

find_conda() {
  command -v micromamba || command -v mamba || command -v conda || {
    local platform=linux-64 file=$toolchain/bin/micromamba
    if [[ $(uname -m) == aarch64 ]]; then platform=linux-aarch64; fi
    say "downloading micromamba into $toolchain/bin"
    curl --fail --silent --show-error --location --output "$file.part" \
      "$micromamba_release/micromamba-$platform" ||
      die "cannot download micromamba; put it, mamba or conda on PATH"
    chmod +x "$file.part"
    mv "$file.part" "$file"
    echo "$file"
  }
}

install_from_conda() {
  local installed=$conda_prefix/qgemm-packages missing=() package conda verb=create
  for package in "${conda_packages[@]}"; do
    grep -qsxF "$package" "$installed" || missing+=("$package")
  done
  if ((${#missing[@]} > 0)); then
    conda=$(find_conda)
    if [[ -d $conda_prefix/conda-meta ]]; then verb=install; fi
    say "installing from conda-forge into $conda_prefix: ${missing[*]}"
    quietly "$conda" "$verb" --yes --prefix "$conda_prefix" \
      --override-channels --channel conda-forge "${conda_packages[@]}"
    printf '%s\n' "${missing[@]}" >>"$installed"
  fi
  link_llvm "$conda_prefix/bin"
  link "$conda_prefix/bin" cmake ctest ninja ccache
  ln -sfn "$conda_prefix" "$toolchain/llvm"
  python=$conda_prefix/bin/python
}

# install_from_pypi PROGRAM ARGUMENTS_OF_PIP...
install_from_pypi() {
  local program=$1 environment=$toolchain/python
  shift
  [[ -x $toolchain/bin/$program ]] && return
  [[ -x $environment/bin/pip ]] || quietly "$python" -m venv "$environment"
  say "installing from PyPI into $environment: ${*: -1}"
  quietly "$environment/bin/pip" install "$@"
  link "$(dirname "$(find "$environment" -type f -path "*/bin/$program")")" "$program"
}

# provide_module MODULE REQUIREMENT, for what has no program of its own to look for.
provide_module() {
  compgen -G "$toolchain/python/lib/*/site-packages/$1" >/dev/null && return
  say "installing from PyPI into $toolchain/python: $2"
  quietly "$toolchain/python/bin/pip" install --no-compile "$2"
}

# provide_engine NAME ARGUMENTS_OF_UV... Each pins its own PyTorch, so it has its own environment.
provide_engine() {
  local environment=$toolchain/engines/$1
  shift
  grep -qsxF -- "$*" "$environment/qgemm-packages" && return
  say "installing from PyPI into $environment: ${*: -1}"
  quietly uv venv --clear --python "$python" "$environment"
  quietly uv pip install --python "$environment" 'pytest==9.*' "$@"
  echo "$*" >"$environment/qgemm-packages"
}

provide_ptxas() {
  local home
  has ptxas && return
  for home in "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda; do
    if [[ -n $home && -x $home/bin/ptxas ]]; then
      link "$home/bin" ptxas
      return
    fi
  done
  install_from_pypi ptxas --no-deps 'nvidia-cuda-nvcc==13.0.*'
}

case ${1:-} in
  "") ;;
  --fit) fit=true ;;
  --test) torch=true ;;
  --lint)
    lint=true
    torch=true
    apt_packages+=(clang-format-22 clang-tidy-22)
    conda_packages+=(clang-format=22 clang-tools=22)
    ;;
  --engines) engines=true ;;
  *) die "unknown option '$1'; there are --fit, --test, --lint and --engines" ;;
esac
[[ $(uname -s) == Linux ]] || die "qgemm builds only on Linux"
mkdir -p "$toolchain/bin"
PATH=$toolchain/bin:$PATH

# A build folder cannot change its compiler, so keep to an earlier choice.
if [[ -d $conda_prefix ]]; then : "${QGEMM_PACKAGES:=conda}"; fi
case ${QGEMM_PACKAGES:-} in
  "") install_from_apt || install_from_conda ;;
  apt) install_from_apt || die "apt has no MLIR 22 here, or we may not use it" ;;
  conda) install_from_conda ;;
  *) die "QGEMM_PACKAGES is '$QGEMM_PACKAGES', but must be apt or conda" ;;
esac
provide_ptxas
install_from_pypi tqdm 'tqdm==4.*'
install_from_pypi tabulate 'tabulate==0.*'
install_from_pypi pytest 'pytest==9.*'
provide_module matplotlib 'matplotlib==3.*'
if $fit || $torch; then
  provide_module scipy 'scipy==1.*'
fi
if $torch; then
  provide_module torch 'torch==2.11.*'
  provide_module transformers 'transformers==5.17.*'
  provide_module peft 'peft==0.22.*'
fi
if $lint; then
  install_from_pypi ruff 'ruff==0.17.*'
  install_from_pypi mypy 'mypy==2.5.*'
fi
if $engines; then
  install_from_pypi uv 'uv==0.*'
  provide_engine vllm 'vllm==0.36.*'
  provide_engine sglang --excludes "$root/scripts/sglang-excludes.txt" 'sglang==1.0.*'
fi
