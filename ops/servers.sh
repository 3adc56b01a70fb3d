# Sourced by ops/test. Puts PostgreSQL, Redis and bubblewrap on the PATH, fetching those that are missing.
# They are unpacked into a folder of their own, so this needs no root and starts no system service.

# As root, the tests run PostgreSQL as "nobody", who cannot read root's home.
if [ "$(id -u)" -eq 0 ]; then cache=/var/cache; else cache="${XDG_CACHE_HOME:-$HOME/.cache}"; fi
servers="$cache/turnkeeper-test-servers"

find_servers() {
    for folder in /usr/lib/postgresql/*/bin "$servers"/usr/lib/postgresql/*/bin "$servers"/usr/bin "$servers"/conda/bin; do
        if [ -d "$folder" ]; then PATH="$PATH:$folder"; fi
    done
    for folder in "$servers"/usr/lib/*-linux-gnu* "$servers"/lib/*-linux-gnu*; do
        if [ -d "$folder" ]; then export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$folder"; fi
    done
    missing=()
    command -v initdb >/dev/null || missing+=(postgresql)
    command -v redis-server >/dev/null || missing+=(redis-server)
    command -v bwrap >/dev/null || [ "$(uname)" != Linux ] || missing+=(bubblewrap)
}

unpack_with_apt() {
    mkdir -p "$servers"/apt/{lists,archives}/partial
    local apt=(apt-get -qq -o Dir::State::Lists="$servers/apt/lists" -o Dir::Cache="$servers/apt" -o Debug::NoLocking=1)
    "${apt[@]}" update
    "${apt[@]}" install --yes --download-only --no-install-recommends --reinstall "${missing[@]}"
    for package in "$servers"/apt/archives/*.deb; do dpkg --extract "$package" "$servers"; done
    rm -r "$servers/apt"
}

find_servers
if [ ${#missing[@]} -gt 0 ]; then
    echo "Fetching ${missing[*]} into $servers" >&2
    if command -v apt-get >/dev/null; then
        unpack_with_apt
    elif conda=$(command -v micromamba || command -v mamba || command -v conda); then
        "$conda" create --quiet --yes --prefix "$servers/conda" --override-channels --channel conda-forge "${missing[@]}"
    elif command -v brew >/dev/null; then
        brew install "${missing[@]/redis-server/redis}"
    fi
    find_servers
fi
if [ ${#missing[@]} -gt 0 ]; then
    echo "Could not get ${missing[*]} with apt, conda or brew. Install it, so that it is on the PATH." >&2
    exit 1
fi
