# The host's lock on changes. Each run that holds it has a file here, whose last line is:
#   HOLDER SHELL BORN SCRIPT BORN UPTIME PURPOSE...
# The lock is as alive as those processes: kk's shell ends with its connection, and a script outlives it.
locks=/run/kk/lock
lock=$locks/${kk_dir##*/}

# Sets born, which tells process $1 from others that have had its number.
birth() {
  { read -r born <"/proc/$1/stat"; } 2>/dev/null || return
  set -- ${born##*') '}
  born=${20}
  [ "$1" != Z ]
}

alive() { birth "$1" && [ "$born" = "$2" ]; }

read_uptime() {
  read -r uptime _ </proc/uptime
  uptime=${uptime%.*}
}

read_lock() {
  last=
  { while read -r line; do last=$line; done <"$1"; } 2>/dev/null
  [ "$last" ]
}

# Sets busy to describe the run that file $1 belongs to, if that is at work.
at_work() {
  read_lock "$1" || return
  read_uptime
  set -- $last
  if alive "$4" "$5"; then
    busy=$4
  # sshd can take hours to notice that the operator's machine is gone.
  elif alive "$2" "$3" && [ $((uptime - $6)) -lt 300 ]; then
    busy=$2
  else
    return 1
  fi
  busy="(by $1; process $busy on the host)"
  shift 6
  busy="a run to $* $busy"
}

stamp_lock() {
  read -r script _ </proc/self/stat
  birth $$
  line="$holder $$ $born"
  birth "$script"
  read_uptime
  echo "$line $script $born $uptime $purpose" >>"$lock"
}

renew_lock() { [ ! -e "$lock" ] || stamp_lock; }

# A script that fails ends its playbook, and so gives up the lock.
leave_lock() {
  if [ $? != 0 ]; then rm -f "$lock"; else renew_lock; fi
}

# Holds off other runs' look at the locks until descriptor 7 is closed.
exclude() {
  exec 7<"$locks"
  flock 7
}

# Takes the lock for $holder and $purpose. The caller closes descriptor 7.
take_lock() {
  [ -d "$locks" ] || { mkdir -p "$locks" && chmod 700 /run/kk; }
  exclude
  for file in "$locks"/*; do
    if ! read_lock "$file" || [ "${last%% *}" = "$holder" ]; then continue; fi
    if at_work "$file"; then kk_fail "the host is busy with $busy: try again when that has ended"; fi
    rm -f "$file"
  done
  stamp_lock
  trap leave_lock EXIT
}

# Begins every script that changes the host.
keep_lock() {
  [ ! -d "$locks" ] || exclude
  read_lock "$lock" ||
    kk_fail "this run does not hold the host's lock: kk.claim has not run, the host has restarted, or another run took over while this one was cut off"
  holder=${last%% *} purpose=${last#* * * * * * }
  stamp_lock
  trap leave_lock EXIT
  exec 7<&-
}
