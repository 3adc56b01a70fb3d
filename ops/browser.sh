# Sourced by ops/test. Puts Chromium on the PATH, for the dashboard's tests. Playwright's own download is not used, since
# a machine may reach only a package cache. Root installs Debian's package; anyone else unpacks it into a folder.

browser="${XDG_CACHE_HOME:-$HOME/.cache}/turnkeeper-test-browser"
browser_packages=(chromium chromium-common fonts-dejavu-core)
PATH="$PATH:$browser/bin"

unpack_chromium() {
    mkdir -p "$browser"/apt/{lists,archives}/partial "$browser/bin"
    local apt=(apt-get -qq -o Dir::State::Lists="$browser/apt/lists" -o Dir::Cache="$browser/apt" -o Debug::NoLocking=1)
    "${apt[@]}" update
    "${apt[@]}" install --yes --download-only --no-install-recommends --reinstall "${browser_packages[@]}"
    for package in "$browser"/apt/archives/*.deb; do dpkg --extract "$package" "$browser"; done
    rm -r "$browser/apt"
    echo "<fontconfig><dir>$browser/usr/share/fonts</dir><cachedir>$browser/fonts</cachedir></fontconfig>" >"$browser/fonts.conf"
    # Debian's own launcher looks in /usr/lib.
    local libraries
    libraries=$(printf '%s:' "$browser"/{usr/,}lib/*-linux-gnu* "$browser"/usr/lib/*-linux-gnu*/pulseaudio)
    printf '#!/usr/bin/env bash\nFONTCONFIG_FILE=%q LD_LIBRARY_PATH=%q exec %q "$@"\n' \
        "$browser/fonts.conf" "${libraries%:}" "$browser/usr/lib/chromium/chromium" >"$browser/bin/chromium"
    chmod +x "$browser/bin/chromium"
}

has_a_browser() { [ -n "$(command -v chromium chromium-browser google-chrome || true)" ]; }

if ! has_a_browser && command -v apt-get >/dev/null; then
    echo "Fetching Chromium" >&2
    if [ "$(id -u)" -eq 0 ]; then
        apt-get -qq update
        DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 install --yes --no-install-recommends \
            "${browser_packages[@]}" >/dev/null
    else
        unpack_chromium
    fi
fi
if ! has_a_browser; then
    echo "Could not get Chromium with apt. Install it or Chrome, so that it is on the PATH." >&2
    exit 1
fi
