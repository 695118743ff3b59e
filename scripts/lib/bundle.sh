#!/usr/bin/env bash
# bundle.sh PROGRAM OUTPUT: makes one file of a program, every library that it loads, and their loader.
# A static link is not to be had: libcurl needs Kerberos and p11-kit, of which Debian has no archives.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
program=$work/$(basename "$1")
strip -o "$program" "$1"
ldd "$1" >"$work/needs"
if grep 'not found' "$work/needs" >&2; then exit 1; fi
loader=$(awk '$1 ~ /^\// { print $1 }' "$work/needs")
mapfile -t libraries < <(awk '$2 == "=>" { print $3 }' "$work/needs")

{
  printf '.data; .balign 8; .globl bundled; bundled:\n'
  for file in "$loader" "$program" "${libraries[@]}"; do
    printf '.section .rodata; 1: .asciz "%s"; 2: .incbin "%s"; 3:\n.data; .quad 1b, 2b, 3b\n' "${file##*/}" "$file"
  done
  printf '.quad 0, 0, 0\n'
} >"$work/files.s"
cc -O2 -Wall -Wextra -static-pie -s -Wa,--noexecstack -o "$2" "$(dirname "$0")/launcher.c" "$work/files.s"
