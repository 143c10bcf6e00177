# Usage, in memcage's guest only: deployments.sh PYTHON v1|v2
# Runs a leak in cgroups that are set up as deployments do, and leaves a folder for each scenario.
set -eu
grep -q memcage=1 /proc/cmdline
python=$1 version=$2 top=/sys/fs/cgroup
[ "$version" = v2 ] || top=$top/memory
mount -o remount,bind,rw $top
if [ "$version" = v2 ]; then
    mkdir $top/shell; echo $$ > $top/shell/cgroup.procs; echo +memory > $top/cgroup.subtree_control
fi

# group NAME RAM SWAP, in MiB. The program and the sidecar each get a cgroup below it.
group() {
    name=$1 parent=$top/$1 view=
    mkdir $parent
    if [ "$version" = v2 ]; then
        echo ${2}M > $parent/memory.max; echo ${3}M > $parent/memory.swap.max
        echo +memory > $parent/cgroup.subtree_control
    else
        echo ${2}M > $parent/memory.limit_in_bytes; echo $(($2 + $3))M > $parent/memory.memsw.limit_in_bytes
    fi
    mkdir $parent/program $parent/sidecar
}

sidecar() {
    sh -c "echo 0 > $parent/sidecar/cgroup.procs; exec head -c ${1}M /dev/zero > /dev/shm/$name"
}

# leak MIB: a mix of small objects and large blocks. It stops early once the kernel throttles it.
leak() {
    folder=$(mktemp -d -p /var/tmp) status=0
    (cd "$folder"; HPROF=1 exec unshare -m sh -c "echo 0 > $parent/program/cgroup.procs; $view"' exec "$@"' sh "$python" -c "
HOARD = []
for _ in range($1):
    HOARD.append([b'x' * (960 << 10), *([] for _ in range(1000))])
    if '${2:-}' and int(open('$parent/memory.current').read()) > 102 << 20:
        break
") || status=$?
    cp -a "$folder" "$name"
    echo $status > "$name/status"
    rm -f "/dev/shm/$name"
}

group swap_runs_out 70 50; leak 300
if [ "$version" = v2 ]; then
    group swap_suffices 70 50; leak 75
    group sidecar 100 0; sidecar 15; leak 300
    group throttled 180 0; echo 100M > $parent/memory.high; leak 300 until-throttled
else
    group hidden_sidecar 100 0; sidecar 15; view="mount --bind $parent/program $top;"; leak 300
fi
