# shellcheck shell=bash
# Installs what tools/quickstart and tools/check lack, on Debian 12 and Ubuntu 24.04.

say() { echo "${0##*/}: $*" >&2; }

die() {
  say "$@"
  exit 1
}

have() { command -v "$1" >/dev/null; }

# The newest that each system offers. gfx950 needs 20.
if grep -qsx ID=ubuntu /etc/os-release; then
  readonly LLVM=20
else
  readonly LLVM=22
fi

# shellcheck disable=SC2034 # for the scripts that read this file
readonly BUILD_PACKAGES=(cmake make g++ pkg-config libhwloc-dev libjansson-dev libopenmpi-dev openmpi-bin) \
  HIP_PACKAGES=("clang-$LLVM" "clang-tools-$LLVM" "lld-$LLVM" "llvm-$LLVM" libamdhip64-dev libhsa-runtime-dev) \
  THUNK_PACKAGES=(libdrm-dev libnuma-dev)

install_packages() {
  if ! have apt-get; then
    say "this system has no apt; going on as if it had the equivalents of: $*"
    return
  fi
  local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  for package in $(printf '%s\n' "$@" | sort -u); do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    have sudo || die "first run this as root: apt-get install ${missing[*]}"
    apt=(sudo "${apt[@]}")
  fi
  say "installing with apt: ${missing[*]}"
  # One broken source of someone else's fails the update, but need not fail the install.
  "${apt[@]}" update || say "going on with the package lists as they are"
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >/dev/null ||
    die "apt could not install: ${missing[*]}"
}

# For what apt lacks. Fails if there is no micromamba.
# Usage: install_from_conda_forge PREFIX FILE_IN_IT PACKAGE...
install_from_conda_forge() {
  [[ ! -e $1/$2 ]] || return 0
  have micromamba || return 1
  say "installing from conda-forge into $1: ${*:3}"
  micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:3}" ||
    die "micromamba could not install: ${*:3}"
}

# shellcheck disable=SC2034
readonly NVCC_ADVICE="install the CUDA toolkit 12.5 or later, or micromamba so that it is fetched"

# Puts nvcc on the PATH, where CMake looks. Usage: provide_nvcc PREFIX_IF_IT_MUST_BE_INSTALLED
provide_nvcc() {
  PATH+=:/usr/local/cuda/bin
  have nvcc && return
  install_from_conda_forge "$1" bin/nvcc cuda-nvcc-impl 'cuda-version>=12.5' && PATH+=:$1/bin
}

# shellcheck disable=SC2034
readonly ROCM_ADVICE="install ROCm 6.3 or later, or micromamba so that its runtimes are fetched"

# Prints where ROCr, libhsakmt and HIP are. Usage: provide_rocm PREFIX_IF_THEY_MUST_BE_INSTALLED
provide_rocm() {
  local prefix=${ROCM_PATH:-/opt/rocm}
  if ! grep -qs hsaKmtCreateQueueExt "$prefix/include/hsakmt/hsakmt.h"; then
    prefix=$1
    install_from_conda_forge "$prefix" lib/libamdhip64.so rocr-runtime=6.3 hip-runtime-amd=6.3 >&2 ||
      return
  fi
  echo "$prefix"
}
