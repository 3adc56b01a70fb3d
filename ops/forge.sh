# Sourced by ops/test, after servers.sh. Puts Git LFS and Gitea on the PATH, from conda-forge.
# Without conda, Debian's package gives Git LFS, and the tests that need Gitea are skipped.

forge_home="${XDG_CACHE_HOME:-$HOME/.cache}/turnkeeper-test-forge"
PATH="$PATH:$forge_home/bin:$forge_home/usr/bin"

if ! command -v git-lfs >/dev/null || ! command -v gitea >/dev/null; then
    if conda=$(command -v micromamba || command -v mamba || command -v conda); then
        echo "Fetching Gitea and Git LFS into $forge_home" >&2
        "$conda" create --quiet --yes --prefix "$forge_home" --override-channels --channel conda-forge gitea git-lfs >&2
    elif ! command -v git-lfs >/dev/null && command -v apt-get >/dev/null; then
        (servers=$forge_home missing=(git-lfs) && unpack_with_apt)
    fi
fi
