# shellcheck shell=sh
# run: sh $SRC
# why: a threaded server and its client spend most of their time in system calls
socket=$(mktemp -u)
redis-server --port 0 --unixsocket "$socket" --save "" &
for _ in $(seq 100); do [ -S "$socket" ] || sleep 0.05; done
redis-benchmark -s "$socket" -q -n 60000 -t set,get,lpush
redis-cli -s "$socket" shutdown nosave
wait
