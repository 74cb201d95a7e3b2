# Helpers that make Python environments under $work.

# conda_environment NAME MICROMAMBA_ARGUMENT...
conda_environment() { rm -rf "${work:?}/$1" && micromamba create -q -y -p "$work/$1" -c conda-forge "${@:2}"; }

# find_python VERSION, such as 3.12, or 3.14t for a free-threaded one.
find_python() {
  local candidate
  for candidate in "python$1" "${PYENV_ROOT:-$HOME/.pyenv}/versions/$1".*/bin/python "$work/python$1/bin/python"; do
    "$candidate" -c "import sys; print(sys.executable)" 2>/dev/null && return
  done
  if command -v micromamba >/dev/null; then
    conda_environment "python$1" "python=${1%t}" "python_abi=*=*_cp${1/./}" >&2
    echo "$work/python$1/bin/python"
  else
    echo "$1" # uv fetches it.
  fi
}

# install_into FOLDER PACKAGE...
install_into() { uv pip install -q --python "$1/bin/python" "${@:2}"; }

# install_extra FOLDER EXTRA: the extra's packages, without building the project again.
install_extra() { install_into "$1" -r "$root/pyproject.toml" --extra "$2"; }

# new_environment NAME PYTHON_VERSION PACKAGE...
new_environment() {
  uv venv -q --clear --python "$(find_python "$2")" "$work/$1"
  install_into "$work/$1" "${@:3}"
}

# Makes a folder outside the checkout with what cibuildwheel gives the tests, and prints its path.
copy_without_sources() {
  local folder
  folder=$(mktemp -d)
  python3 -c 'import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)["tool"]["cibuildwheel"]["test-sources"])' \
    <"$root/pyproject.toml" | (cd "$root" && xargs cp -rt "$folder")
  echo "$folder"
}
