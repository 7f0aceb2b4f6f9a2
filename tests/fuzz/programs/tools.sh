# For seed scripts, which read this into themselves.
# shellcheck shell=sh
set -eu

# tool ARCH NAME ARGUMENT...: runs one of binutils.
tool() {
  program=$1-linux-gnu-$2
  shift 2
  "$program" "$@"
}

# assemble ARCH OUTPUT [OPTION]...
assemble() {
  machine=$1 object=$2
  shift 2
  [ "$machine" = x86_64 ] || set -- --defsym ARM64=1 "$@"
  tool "$machine" as "$@" -o "$object" "$TESTS/fuzz/programs/program.s"
}

# link ARCH OUTPUT ARGUMENT...: with no padding to speak of.
link() {
  machine=$1 linked=$2
  shift 2
  tool "$machine" ld -z noseparate-code -z norelro -z noexecstack -z max-page-size=4096 \
    --eh-frame-hdr -o "$linked" "$@"
}

# byte NUMBER
byte() {
  printf %b "\\0$(printf %o "$1")"
}
