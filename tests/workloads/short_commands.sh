# shellcheck shell=sh
# run: sh $SRC
# why: hundreds of processes live for a few milliseconds, partly inside the dynamic linker
for _ in $(seq 200); do ls -l /usr/bin; done
