# shellcheck shell=bash
# Shared by the test-isa scripts, which run the CPU kernels' tests on an emulated CPU.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

cache="${XDG_CACHE_HOME:-$HOME/.cache}/kernelmark"
mkdir -p "$cache"

# Emulated vector arithmetic is a thousand times slower, so test less unless told otherwise.
export KERNELMARK_TEST_EMULATED=1
export KERNELMARK_TEST_STEP="${KERNELMARK_TEST_STEP:-9973}"
export PROPTEST_CASES="${PROPTEST_CASES:-40}"

# Installs those of the named Debian packages that are missing.
install_packages() {
    local package missing=() as_root=()
    for package in "$@"; do
        if [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) != installed ]]; then
            missing+=("$package")
        fi
    done
    ((${#missing[@]} > 0)) || return 0
    ((EUID == 0)) || as_root=(sudo)
    # CI installs from two scripts at once, and apt refuses the second.
    flock "$cache/apt.lock" "${as_root[@]}" apt-get update -qq
    flock "$cache/apt.lock" "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# Puts the oldest supported Rust first on PATH, with a standard library for each checked target.
use_cross_toolchain() {
    local version=1.94.0 prefix="$cache/cross" target packages=() is_complete=true
    for target in aarch64-apple-darwin aarch64-unknown-linux-gnu \
        x86_64-pc-windows-msvc x86_64-unknown-linux-gnu; do
        packages+=("rust-std-$target=$version")
        [[ -d $prefix/lib/rustlib/$target ]] || is_complete=false
    done
    if ! $is_complete; then
        if ! command -v micromamba >/dev/null; then
            echo "error: the cross toolchain comes from conda-forge; install micromamba first" >&2
            exit 1
        fi
        micromamba create -y -q -p "$prefix" -c conda-forge "rust=$version" "${packages[@]}"
    fi
    export PATH="$prefix/bin:$PATH"
}

# Runs `cargo test` for the kernels, apart from the native build's files. It is a release build
# because debug assertions would only slow the emulator: the native run has them.
cargo_test_kernels() {
    cargo test -p kernelmark-kernels --release --target-dir "${CARGO_TARGET_DIR:-target}/isa" \
        --tests "$@"
}
