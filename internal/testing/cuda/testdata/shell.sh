# Pipes, subshells, signals, a lookup of users, and programs that load modules of their own.
trap 'echo caught' USR1
kill -USR1 $$
seq 1000 | sort -rn | (head -n 3; cat >/dev/null) | tr '\n' ' '
id -un
printf 'caf\351\n' | iconv -f LATIN1 -t UTF-16LE | cksum
sleep 60 &
kill $!
wait $!
echo "ended by signal: $?" >&2
exit 7
