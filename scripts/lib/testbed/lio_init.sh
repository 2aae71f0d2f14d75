#!/bin/busybox sh
# shellcheck shell=dash
# The only process of the LIO guest. It serves each virtio disk as a LUN. A disk's serial is the
# start of the LUN's, and its first two digits are the LUN's number, in hexadecimal.
set -eu
/bin/busybox --install -s /bin
mkdir -p /sys /dev /var/target/pr
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
for module in /modules/*; do insmod "$module"; done
mount -t configfs configfs /sys/kernel/config
ip address add 10.0.2.15/24 dev eth0
ip link set eth0 up
ip route add default via 10.0.2.2

lio=/sys/kernel/config/target
# shellcheck disable=SC2154 # From the kernel's command line.
group=$lio/iscsi/$target_name/tpgt_1
mkdir -p "$group"
for disk in /sys/block/vd*; do
  [ -e "$disk" ] || continue
  serial=$(cat "$disk/serial")
  number=$((0x$(echo "$serial" | cut -c1-2)))
  store=$lio/core/fileio_0/lun$number
  mkdir -p "$store" "$group/lun/lun_$number"
  # Without fd_async_io and fd_buffered_io, a write is on the disk when LIO's thread returns.
  echo "fd_dev_name=/dev/${disk##*/}" >"$store/control"
  echo "${serial}00000" >"$store/wwn/vpd_unit_serial"
  echo 1 >"$store/enable"
  echo 1 >"$store/attrib/emulate_tpu"
  ln -s "$store" "$group/lun/lun_$number/store"
done
# Only an explicit ACL can have short pings. Without them a frozen node stalls a reset for 45 s.
# shellcheck disable=SC2154 # From the kernel's command line.
for node in $(seq "$nodes"); do
  acl=$group/acls/${initiators}node$node
  mkdir "$acl"
  echo 3 >"$acl/attrib/nopin_timeout"
  echo 3 >"$acl/attrib/nopin_response_timeout"
  for lun in "$group"/lun/lun_*; do
    [ -e "$lun" ] || continue
    mkdir "$acl/${lun##*/}"
    ln -s "$lun" "$acl/${lun##*/}/lun"
  done
done
echo 0 >"$group/attrib/authentication"
echo 1 >"$group/attrib/generate_node_acls"
echo 1 >"$group/attrib/cache_dynamic_acls"
echo 0 >"$group/attrib/demo_mode_write_protect"
# As docs/multipath.md advises for a target that pings.
echo 262144 >"$group/param/MaxRecvDataSegmentLength"
echo 262144 >"$group/param/FirstBurstLength"
echo 1 >"$group/enable"
# Last, so that no initiator sees a target half made.
mkdir "$group/np/0.0.0.0:3260"

echo "LIO is ready"
while :; do sleep 86400; done
