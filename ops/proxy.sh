# Sourced by ops/test, after servers.sh. Puts nginx on the PATH, for the dashboard's test behind a proxy.

proxy_home="${XDG_CACHE_HOME:-$HOME/.cache}/turnkeeper-test-proxy"
PATH="$PATH:$proxy_home/usr/sbin"

if ! command -v nginx >/dev/null && command -v apt-get >/dev/null; then
    echo "Fetching nginx into $proxy_home" >&2
    (servers=$proxy_home missing=(nginx) && unpack_with_apt)
fi
