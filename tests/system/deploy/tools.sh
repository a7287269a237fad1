# shellcheck shell=bash
# Sourced by tests/system/deploy/run and tests/system/cluster/run, from the repository's root.

cache=${STREAMGAUGE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/streamgauge}

need() {
    command -v "$1" >/dev/null || { echo "$0: needs $1 on PATH" >&2 && exit 1; }
}

# cached NAME KEY INSTALL...: runs INSTALL unless $cache/NAME was already filled for this KEY.
cached() {
    local folder=$cache/$1 key=$2
    shift 2
    [[ -f $folder/.key && $(<"$folder/.key") == "$key" ]] && return
    rm -rf "$folder"
    mkdir -p "$cache"
    "$@" >&2
    echo "$key" >"$folder/.key"
}

# conda_tools NAME PACKAGE...: puts programs from conda-forge on PATH.
conda_tools() {
    local name=$1
    shift
    need micromamba
    cached "$name" "$*" micromamba create --yes --quiet --prefix "$cache/$name" --channel conda-forge "$@"
    PATH=$cache/$name/bin:$PATH
}

make_venv() {
    python3 -m venv "$cache/deploy-python"
    "$cache/deploy-python/bin/pip" install --quiet --requirement tests/system/deploy/requirements.txt
}

conda_tools deploy-tools kubernetes-helm=4.2.0 kubernetes-client=1.34.3 actionlint=1.7.12 docker-compose=5.5.1 shellcheck
cached deploy-python "$(<tests/system/deploy/requirements.txt)" make_venv
PATH=$cache/deploy-python/bin:$PATH

PROMETHEUS_OLDEST=$(tests/system/real/install-prometheus oldest)
PROMETHEUS_NEWEST=$(tests/system/real/install-prometheus newest)
export PROMETHEUS_OLDEST PROMETHEUS_NEWEST
export PYTHONPATH=$PWD/dashboards:$PWD/tests/system/deploy
