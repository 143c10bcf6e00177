#!/busybox sh
# The guest's first process. Each line from the console names a folder of the host's, whose file `command` it runs.
set -e
/busybox mkdir -p /bin /dev /new
/busybox --install -s /bin
mount -t devtmpfs dev /dev
exec < /dev/console > /dev/console 2>&1
for module in $(ls /modules); do insmod "/modules/$module"; done
share() { mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,$3" "$1" "$2"; }
share root /new ro,cache=loose
share packages /new/usr/local/lib/python3.11/dist-packages ro,cache=loose
share jobs /new/jobs cache=mmap
mount -o bind /dev /new/dev
mount -t proc proc /new/proc
echo 1 > /new/proc/sys/vm/overcommit_memory
mount -t sysfs sys /new/sys
mount -t cgroup2 cgroup /new/sys/fs/cgroup
echo +memory > /new/sys/fs/cgroup/cgroup.subtree_control
mkdir /dev/shm
mount -t tmpfs shm /new/dev/shm
mount -t tmpfs tmp /new/tmp

while echo "guest: ready" && read -r job; do
    cd "/new/jobs/$job"
    status=0
    chroot /new /bin/busybox sh "/jobs/$job/command" < /dev/null > stdout 2> stderr || status=$?
    echo $status > status
    sync
done
