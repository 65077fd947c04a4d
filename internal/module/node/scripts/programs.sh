# $state/programs/NAME holds "DIGEST VERSION" once a program is whole. NAME.files lists its files from before the first is there.

# Says so unless program $1 is installed from $2.
check_program() {
  if holds "$state/programs/$1" "$2"; then
    lacks=
    while read -r file; do [ -e "$file" ] || lacks=yes; done <"$state/programs/$1.files"
    [ "$lacks" ] || return 0
  fi
  kk_say lacks "$1"
}

# Installs the input as program $1, from $2, in folder $3. If $4 is set, the input is an archive, and $4 the folder in it.
install_program() {
  stamp=$state/programs/$1 staging=$3/.kk-unpacking
  rm -rf "$staging" "$stamp"
  mkdir -p "$staging"
  if [ "$4" ]; then tar -xzof "$kk_input" -C "$staging"; else mv "$kk_input" "$staging/$1"; fi
  list=
  for file in "$staging/$4"/*; do
    [ -f "$file" ] || kk_fail "the archive of $1 is not laid out as upstream's: ${file#"$staging"/} is no file"
    list=$list$3/${file##*/}'
'
  done
  chmod 755 "$staging/$4"/*
  sync "$staging/$4"/*
  [ ! -e "$stamp.files" ] || list=$(printf %s "$list" | sort -u - "$stamp.files")'
'
  put "$stamp.files" 644 "$list"
  case $1 in containerd | kubelet) owe "restart-$1" ;; esac
  mv -f "$staging/$4"/* "$3"
  rm -rf "$staging"
  [ ! -e /sys/fs/selinux/enforce ] || printf %s "$list" | restorecon -f - || true
  sync "$3"
  put "$stamp" 644 "$2"
}
