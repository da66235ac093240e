# shellcheck shell=bash
# Functions shared by the scripts. Sourcing this file changes to the root of the checkout.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
root=$PWD
deps=$root/build/deps
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

say() { printf '== %s\n' "$*"; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

# usage SCRIPT: prints the comment at its top.
usage() { sed -n '2,/^$/s/^# \{0,1\}//p' "$root/$1"; }

# usage_error SCRIPT MESSAGE
usage_error() {
  printf 'error: %s\n\n' "$2" >&2
  usage "$1" >&2
  exit 2
}

# Prints the prefix of the HIP installation, looking where CMake looks.
hip_prefix() {
  local prefix releases
  mapfile -t releases < <(printf '%s\n' /opt/rocm/core-[0-9]* | sort --version-sort --reverse)
  for prefix in "${ROCM_PATH:-}" "${HIP_PATH:-}" /opt/rocm "${releases[@]}" /opt/rocm/core /usr/local /usr; do
    if [[ -n $prefix && -e $prefix/include/hip/hip_runtime_api.h ]]; then
      echo "$prefix"
      return
    fi
  done
  return 1
}

find_hipcc() { PATH="$(hip_prefix)/bin:$PATH" command -v hipcc; }

# Prints the first nvcc of CUDA 12.8 or later, which the library needs.
find_nvcc() {
  local nvcc
  while read -r nvcc; do
    if [[ $("$nvcc" --version 2>&1) =~ release\ ([0-9]+)\.([0-9]+) ]] &&
      ((BASH_REMATCH[1] * 100 + BASH_REMATCH[2] >= 1208)); then
      echo "$nvcc"
      return
    fi
  done < <(PATH="${CUDAToolkit_ROOT:+$CUDAToolkit_ROOT/bin:}$PATH:/usr/local/cuda/bin" type -aP nvcc)
  return 1
}

# Sets nvcc, cuda_prefix and cuda_include_flag, or fails if there is no toolkit. The nvcc on PATH may be a
# link, or a wrapper script outside the toolkit, so it is asked for the folders.
# shellcheck disable=SC2034  # the callers read them
find_cuda() {
  local headers
  nvcc=$(find_nvcc) || return
  # Through a link nvcc misses its own tools. A link to a program of another name, such as ccache, stays.
  [[ $(realpath "$nvcc") != */nvcc ]] || nvcc=$(realpath "$nvcc")
  cuda_prefix=$("$nvcc" --dryrun -x cu -E /dev/null 2>&1 | sed -n 's|^#\$ _HERE_=\(.*\)/bin/*$|\1|p' | tail -n 1)
  headers=$("$nvcc" -M -x cu /dev/null | sed -n 's|\\ | |g; s|^[^/]*\(/.*\)/cuda_runtime\.h.*|\1|p')
  [[ -d $cuda_prefix && -d $headers ]] ||
    die "$nvcc does not find its own toolkit: mend it, or set CUDAToolkit_ROOT to another"
  # Ahead of any older CUDA in /usr/include. That folder itself must stay behind the C++ library's headers.
  cuda_include_flag=-isystem$headers
  [[ ! $headers -ef /usr/include ]] || cuda_include_flag=-idirafter$headers
}

# Prints the path of a client for conda-forge.
find_conda() { type -P micromamba || type -P mamba || type -P conda; }

# Prints the compiler flags, one a line, that find the headers of ONNX Runtime and XLA under build/deps.
host_include_flags() {
  local xla=("$deps"/xla/lib/python3.*/site-packages/jaxlib/include)
  printf -- '-isystem%s\n' "$deps"/onnxruntime/include/onnxruntime{,/core/session} "${xla[-1]}"
}

# have PACKAGE: is what that Debian package provides here, from whatever source?
have() {
  case $1 in
    bazel-rules-cc) [[ -d /usr/share/bazel/rules/cc ]] ;;
    bazel-skylib) [[ -d /usr/share/bazel/tools/skylib ]] ;;
    bubblewrap) command -v bwrap ;;
    catch2) [[ -d /usr/include/catch2 || -d /usr/local/include/catch2 || -n ${Catch2_ROOT:-} ]] ;;
    debian-archive-keyring) [[ -e /usr/share/keyrings/debian-archive-keyring.gpg ]] ;;
    debootstrap) [[ -e /usr/sbin/debootstrap ]] ;;
    hipcc) find_hipcc ;;
    libamdhip64-dev) hip_prefix ;;
    libclang-rt-dev) compgen -G "$(clang++ -print-resource-dir)/lib/*/libclang_rt.fuzzer*" ;;
    libhsa-runtime-dev) [[ -e $(hip_prefix)/include/hsa/hsa.h || -e /usr/include/hsa/hsa.h ]] ;;
    ninja-build) command -v ninja ;;
    g++-mingw-w64-x86-64-posix) command -v x86_64-w64-mingw32-g++-posix ;;
    *) command -v "$1" ;;
  esac >/dev/null 2>&1
}

# require PACKAGE...: installs the missing ones on Debian and Ubuntu, and names them elsewhere.
require() {
  local package missing=() sudo=()
  for package in "$@"; do
    have "$package" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  have apt-get || die "please install these (the names are Debian's): ${missing[*]}"
  if ((EUID != 0)); then
    have sudo || die "sudo is missing; as root, run: apt-get install ${missing[*]}"
    sudo=(sudo)
  fi
  say "Installing with ${sudo[*]:+sudo }apt-get: ${missing[*]}"
  # One unreachable third-party source fails the update, yet the packages may well be available.
  "${sudo[@]}" apt-get update -qq || say "apt-get update failed; trying with the package lists at hand"
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" >/dev/null ||
    die "could not install: ${missing[*]} (HIP is packaged from Debian 12 and Ubuntu 24.04 on)"
}

require_hip_tools() { require g++ cmake ninja-build catch2 libamdhip64-dev libhsa-runtime-dev hipcc; }

# root_of PRESET: prints the root under build/deps in which it is built, or nothing if it needs none.
root_of() {
  case $1 in
    hip64 | libraries | migraphx) echo "$1" ;;
    hip7 | asan | tsan | hosts) echo hip7 ;;
  esac
}

# for_preset PRESET COMMAND...: runs the command where that preset's compilers and CMake are.
for_preset() {
  local name
  name=$(root_of "$1")
  ${name:+scripts/in-root "$name"} "${@:2}"
}

# prepare PRESET: installs what that preset of HIP needs.
prepare() {
  local name
  name=$(root_of "$1")
  if [[ -n $name ]]; then
    require bubblewrap
    scripts/deps "$name"
  else
    require_hip_tools
    [[ $1 == hip ]] || scripts/deps "$1"
  fi
}

# root_version NAME: the version of HIP that Debian gave for that root.
root_version() {
  gzip -dc "$deps/$1/usr/share/doc/libamdhip64-dev/changelog.Debian.gz" | sed -n '1s/.*(\([0-9.]*\).*/\1/p'
}

# configure PRESET [CMAKE_ARGUMENT...]: configures build/PRESET, quietly unless that fails.
configure() {
  local output
  output=$(for_preset "$1" cmake --preset "$@" 2>&1) || {
    echo "$output" >&2
    die "could not configure the preset $1"
  }
  sed -n 's/^-- \(Tests run on\)/\1/p' <<<"$output"
}

# configure_cuda [CMAKE_ARGUMENT...]
configure_cuda() {
  find_cuda || die "no nvcc of CUDA 12.8 or later was found: install that toolkit, or set CUDAToolkit_ROOT"
  # Catch2 v2 is one header. With this copy, a GPU machine that has no Catch2 and no network can build.
  local catch2=$deps/catch2 include_dir=""
  if ! have catch2 && [[ -e $catch2/catch2/catch.hpp ]]; then
    include_dir=$catch2
    require g++ cmake ninja-build
  else
    require g++ cmake ninja-build catch2
    [[ ! -e /usr/include/catch2/catch.hpp ]] || install -Dm644 -t "$catch2/catch2" /usr/include/catch2/catch.hpp
  fi
  configure cuda -DCUDAToolkit_ROOT="$cuda_prefix" -DSTREAMGUARD_CATCH2_INCLUDE_DIR="$include_dir" "$@"
}

have_nvidia_gpu() { nvidia-smi --list-gpus 2>/dev/null | grep '^GPU'; }

# build PRESET [TARGET]
build() { for_preset "$1" cmake --build "build/$1" --parallel "$jobs" --target "${2:-all}"; }

# Runs the shell commands on standard input, one a line, several at a time. Prints those that fail.
run_parallel() {
  # shellcheck disable=SC2016  # expanded by the inner shell
  xargs -r -d '\n' -n 1 -P "$jobs" bash -c \
    'output=$(eval "$1" 2>&1) || { printf "FAILED: %s\n%s\n" "$1" "$output" >&2; exit 1; }' bash
}

# Prints its arguments as one line for run_parallel.
job() {
  printf '%q ' "$@"
  echo
}

# make_scratch NAME: sets scratch to a folder outside the checkout that lasts until the script ends. It is under /tmp,
# which scripts/in-root shares.
make_scratch() {
  scratch=$(mktemp -d "/tmp/streamguard-$1.XXXXXX")
  trap 'rm -rf "$scratch"' EXIT
}

# quietly COMMAND...: keeps its output in $scratch/log, and shows that only if it fails.
quietly() {
  "$@" >"$scratch/log" 2>&1 || {
    cat "$scratch/log" >&2
    die "failed: $*"
  }
}

# build_on_hip7 FOLDER cmake ARGUMENT...: configures, builds and tests a project that includes examples/standalone.cmake.
build_on_hip7() {
  quietly scripts/in-root hip7 "${@:2}" -B "$1" -DSTREAMGUARD_KERNEL_FLAGS='-O0;-Xarch_device;-O1' \
    -DSTREAMGUARD_ONNXRUNTIME_ROOT="$deps/onnxruntime" -DSTREAMGUARD_XLA_ROOT="$deps/xla"
  quietly scripts/in-root hip7 cmake --build "$1" --parallel "$jobs"
  scripts/in-root hip7 ctest --test-dir "$1" --parallel "$jobs" --output-on-failure --no-tests=error
}

# copy_source FOLDER: what an archive of the release holds, but for the manual.
copy_source() {
  mkdir -p "$1"
  cp -r .bazelignore BUILD.bazel MODULE.bazel local_hip.bzl CMakeLists.txt conanfile.py LICENSE bench cmake examples \
    include tests tools "$1"
}

# Prints the release's number, such as 1.2.3.
release_number() { sed -n 's/^#define STREAMGUARD_VERSION_[A-Z]* //p' include/streamguard/version.hpp | paste -sd .; }

# expect_light BUILD_TREE PROGRAM: a build of tests/package/light.cpp must work, and with this release.
expect_light() {
  quietly "$1/run" "$2"
  grep -xF "streamguard $(release_number): ok" "$scratch/log" || die "$2 printed: $(<"$scratch/log")"
}
