# Sourced by scripts/test: puts the servers and runtimes that the tests use on PATH.
# What is missing comes from apt, or from conda-forge into .tools/.

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

missing() {
  ! command -v "$1" >/dev/null
}

# Debian keeps PostgreSQL's programs, and PgBouncer, off a user's PATH.
add_postgres_to_path() {
  local folder
  for folder in /usr/lib/postgresql/*/bin /usr/sbin; do PATH="$PATH:$folder"; done
}

install_from_apt() {
  local packages=()
  missing redis-server && packages+=(redis-server)
  missing initdb && packages+=(postgresql)
  missing pgbouncer && packages+=(pgbouncer)
  missing chromium && packages+=(chromium)
  missing openssl && packages+=(openssl)
  missing faketime && packages+=(faketime)
  missing curl && packages+=(curl)
  python3 -c 'import ensurepip' 2>/dev/null || packages+=(python3-venv)
  [ ${#packages[@]} = 0 ] && return
  if missing apt-get; then
    echo "Install these and run again: ${packages[*]}" >&2
    exit 1
  fi
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${packages[@]}"
}

install_from_conda_forge() {
  local packages=()
  missing valkey-server && packages+=(valkey-server)
  node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)' 2>/dev/null || packages+=(nodejs=22)
  [ ${#packages[@]} = 0 ] && return
  if missing micromamba; then
    echo "Install micromamba, or these yourself, and run again: ${packages[*]}" >&2
    exit 1
  fi
  micromamba create -y -q -p "$PWD/.tools/conda" -c conda-forge "${packages[@]}"
  # Only these go on PATH: the environment's other programs would shadow the system's.
  mkdir -p .tools/bin
  for program in node npm npx valkey-server; do
    [ ! -e ".tools/conda/bin/$program" ] || ln -sf "../conda/bin/$program" .tools/bin/
  done
  hash -r
}

install_tools() {
  export PATH="$PWD/.tools/bin:$PATH"
  add_postgres_to_path
  install_from_apt
  add_postgres_to_path
  install_from_conda_forge
}

# use_python_tools NAME REQUIREMENT…: puts these on PATH, from an environment of their own.
use_python_tools() {
  local venv=$PWD/.tools/$1
  shift
  if [ "$(cat "$venv/requirements" 2>/dev/null)" != "$*" ]; then
    python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check "$@"
    echo "$*" >"$venv/requirements"
  fi
  PATH=$venv/bin:$PATH
}
