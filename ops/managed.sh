# Sourced by ops/test, after servers.sh. Puts PgBouncer and MinIO on the PATH, and for LONG tests Valkey and RabbitMQ.
# A test is skipped if its program could not be fetched.

managed_home="$cache/turnkeeper-test-managed"
PATH="$PATH:$managed_home/usr/sbin:$managed_home/minio/bin:$managed_home/long/bin"
for folder in "$managed_home"/usr/lib/*-linux-gnu*; do
    if [ -d "$folder" ]; then export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$folder"; fi
done

fetch_with_conda() {
    if ! command -v "$1" >/dev/null && conda=$(command -v micromamba || command -v mamba || command -v conda); then
        echo "Fetching ${*:3} into $managed_home" >&2
        "$conda" create --quiet --yes --prefix "$managed_home/$2" --override-channels --channel conda-forge "${@:3}" >&2
    fi
}

if ! command -v pgbouncer >/dev/null && command -v apt-get >/dev/null; then
    echo "Fetching PgBouncer into $managed_home" >&2
    (servers=$managed_home missing=(pgbouncer) && unpack_with_apt)
fi
fetch_with_conda minio minio minio-server
if [ -n "${LONG:-}" ]; then fetch_with_conda rabbitmq-server long rabbitmq-server valkey-server; fi
