# shellcheck shell=sh
# Sets the stage for the checks of system_checks.py. It is for guests only: it mounts file systems
# and makes cgroups. Source it in a directory that holds `spinner`.

groups=/sys/fs/cgroup
layer=/tmp/layer

# Puts the spinner in the containers' lower layer, with these further names.
install_as() {
	mkdir -p "$layer/app" "$layer/usr" "$layer/proc" "$layer/old"
	[ -e "$layer/app/spinner" ] || cp spinner "$layer/app/"
	for name in lib lib64; do ln -sfn "usr/$name" "$layer/$name"; done
	for name; do ln -f "$layer/app/spinner" "$layer/app/$name"; done
}

# CGROUP COMMAND...: becomes the command, in that cgroup. Call it in a subshell.
exec_in() {
	mkdir -p "$groups/$1"
	echo 0 >"$groups/$1/cgroup.procs"
	shift
	exec "$@"
}

# CGROUP NAME SECONDS: likewise, with a spinner in a container whose / and /usr are overlays.
exec_contained() {
	mkdir -p "/tmp/$2/upper" "/tmp/$2/work" "/tmp/$2/root" "/tmp/$2/empty"
	# shellcheck disable=SC2016 # The inner shell expands them.
	exec_in "$1" unshare --mount --pid --fork --kill-child sh -ec '
		cd "/tmp/$1"
		mount -t overlay -o "lowerdir=$3,upperdir=upper,workdir=work" overlay root
		mount -t overlay -o lowerdir=empty:/usr overlay root/usr
		mount -t proc proc root/proc
		cd root
		pivot_root . old
		umount -l /old
		exec "/app/$1" "$2"' sh "$2" "$3" "$layer"
}

# COMMAND...: repeats it until it succeeds, for a minute at most.
eventually() {
	tries=0
	until "$@" >/dev/null 2>&1; do
		[ $((tries += 1)) -lt 300 ] || return 1
		sleep 0.2
	done
}

await() {
	for name; do eventually /guest/bin/pidof "$name"; done
}

# The kernel refuses until it has freed the BPF program of the last recording.
set_stack_limit() {
	echo "$1" >/proc/sys/kernel/perf_event_max_stack
}

# Ends all that is in these cgroups.
end_groups() {
	for name; do echo 1 >"$groups/$name/cgroup.kill"; done
}
