# shellcheck shell=bash
# Builds with clang's sanitizers, each in a folder of its own. Source it after common.sh.

export ASAN_OPTIONS=abort_on_error=1:detect_container_overflow=0 # Debian's libraries are not instrumented.
export UBSAN_OPTIONS=print_stacktrace=1:halt_on_error=1:abort_on_error=1
export LSAN_OPTIONS=print_suppressions=0:suppressions=$PWD/test/leak-sanitizer.supp
export TSAN_OPTIONS=halt_on_error=1:ignore_noninstrumented_modules=1:suppressions=$PWD/test/thread-sanitizer.supp

# build_sanitized address|thread [TARGET...]: sets CARDROOM_BUILD. `address` has UBSan and libFuzzer's hooks too.
build_sanitized() {
  local flags=-fsanitize=thread
  [[ $1 == address ]] && flags="-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=vptr,function"
  export CARDROOM_BUILD=$PWD/build/$1
  shift
  install_packages "${BUILD_PACKAGES[@]}" {clang,llvm}-"$LLVM_VERSION" "libclang-rt-$LLVM_VERSION-dev"
  [[ -f $CARDROOM_BUILD/build.ninja ]] ||
    cmake -S . -B "$CARDROOM_BUILD" -G Ninja -DCMAKE_CXX_COMPILER="clang++-$LLVM_VERSION" \
      -DCMAKE_CXX_FLAGS="${OPTIMIZE:--O1} -gline-tables-only -DNDEBUG $flags" >&2
  cmake --build "$CARDROOM_BUILD" --parallel "$JOBS" --target "${@:-all}" >&2
}
