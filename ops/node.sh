# Sourced by ops/test. Puts Node on the PATH, and installs the chat protocols' real clients and the example's packages.
# Where the machine has no Node, its build on conda-forge or Debian's package is used.

node_home="${XDG_CACHE_HOME:-$HOME/.cache}/turnkeeper-test-node"
PATH="$PATH:$node_home/bin"

if ! command -v npm >/dev/null; then
    echo "Fetching Node" >&2
    if conda=$(command -v micromamba || command -v mamba || command -v conda); then
        "$conda" create --quiet --yes --prefix "$node_home" --override-channels --channel conda-forge nodejs >&2
    elif command -v apt-get >/dev/null && [ "$(id -u)" -eq 0 ]; then
        apt-get -qq update
        DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 install --yes --no-install-recommends npm >/dev/null
    else
        echo "Could not get Node with conda, or with apt as root. Install it, so that npm is on the PATH." >&2
        exit 1
    fi
fi
for folder in tests/chat/clients examples/support_chat; do
    if ! cmp -s $folder/package.json $folder/node_modules/installed-for.json; then
        npm install --prefix $folder --no-package-lock --no-audit --no-fund --loglevel=error >/dev/null
        cp $folder/package.json $folder/node_modules/installed-for.json
    fi
done
