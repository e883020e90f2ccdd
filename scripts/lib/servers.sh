# Sourced by suites that start servers: these run in a scratch folder, and end with the script.

scratch=$(mktemp -d)
servers=()
trap 'exec 2>/dev/null; kill -9 "${servers[@]}" || true; wait; rm -rf "$scratch"' EXIT

# Free, as is the port 10,000 higher, which a Cluster node also takes.
free_port() {
  local port
  while port=$((10000 + RANDOM % 10000)); do
    (: <"/dev/tcp/127.0.0.1/$port" || : <"/dev/tcp/127.0.0.1/$((port + 10000))") 2>/dev/null || break
  done
  echo "$port"
}

# in_background COMMAND…
in_background() {
  (cd "$scratch" && exec "$@") >>"$scratch/log" 2>&1 &
  servers+=($!)
}

# wait_for TEXT COMMAND…
wait_for() {
  local text=$1 deadline=$((SECONDS + 60))
  shift
  until [[ "$("$@" 2>&1)" == *"$text"* ]]; do
    if ((SECONDS > deadline)); then
      cat "$scratch/log" >&2
      echo "never saw '$text' from: $*" >&2
      exit 1
    fi
    sleep 0.1
  done
}
