# shellcheck shell=bash
# The cluster gets one cgroup in each hierarchy and sees it as the root, so that whatever the
# runtime makes lies below it and goes with it. $CLUSTER/cgroups lists "TYPE MOUNT FOLDER".

create_cgroups() {
  local mount type options folder setting
  while read -r _ mount type options _; do
    [[ $type == cgroup* && $mount == /sys/fs/cgroup* ]] || continue
    # Version 2 gives no controllers to the children of a cgroup that holds processes, as ours does.
    folder=$mount
    [[ $type == cgroup2 ]] || folder=$(own_v1_cgroup "$mount" "$options")
    folder=${folder%/}/${CLUSTER##*/}
    echo "$type $mount $folder" >>"$CLUSTER/cgroups"
    mkdir -p "$folder"
    if [[ $type == cgroup2 ]]; then
      mkdir -p "$folder/processes"
    elif [[ -f $folder/cpuset.cpus ]]; then
      for setting in cpuset.cpus cpuset.mems; do cat "$folder/../$setting" >"$folder/$setting"; done
    fi
  done </proc/mounts
  [[ -f $CLUSTER/cgroups ]] || die "no cgroups are mounted at /sys/fs/cgroup"
}

own_v1_cgroup() {
  local mount=$1 options=$2 controllers path
  while IFS=: read -r _ controllers path; do
    if [[ -n $controllers && ,$options, == *,$controllers,* && -d $mount$path ]]; then
      echo "$mount$path"
      return
    fi
  done </proc/self/cgroup
  echo "$mount"
}

# A new cgroup namespace is rooted where its first process is.
join_cgroup_roots() {
  local folder
  while read -r _ _ folder; do echo $$ >"$folder/cgroup.procs"; done <"$CLUSTER/cgroups"
}

join_cgroups() {
  local type folder
  while read -r type _ folder; do
    [[ $type == cgroup ]] || folder+=/processes
    echo $$ >"$folder/cgroup.procs"
  done <"$CLUSTER/cgroups"
}

mount_own_cgroups() {
  local type mount folder controller
  join_cgroups
  mkdir /run/cgroup
  while read -r type mount folder; do
    mount --bind "$folder" /run/cgroup
    umount --lazy "$mount"
    mount --move /run/cgroup "$mount"
    [[ $type == cgroup2 ]] || continue
    for controller in $(<"$mount/cgroup.controllers"); do echo "+$controller" >"$mount/cgroup.subtree_control"; done
  done <"$CLUSTER/cgroups"
  rmdir /run/cgroup
}

require_cgroup_controllers() {
  local controller enabled=/sys/fs/cgroup/cgroup.subtree_control
  [[ -f $enabled ]] || return 0
  for controller in cpu memory pids; do
    grep -qw $controller $enabled ||
      die "the $controller cgroup controller is off; turn it on with: echo +$controller | sudo tee $enabled"
  done
}

remove_cgroups() {
  local folder
  [[ -f $CLUSTER/cgroups ]] || return 0
  while read -r _ _ folder; do
    [[ ! -d $folder ]] || await "$folder to empty" find "$folder" -depth -type d -delete
  done <"$CLUSTER/cgroups"
}
