"""The servers that people rent, on loopback: a pooler, TLS, a bucket and another broker."""

import datetime
import ipaddress
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path
from urllib.request import urlopen

import boto3
import psycopg
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support.processes import Process, free_port
from support.servers import Postgres, Redis, Server, not_as_root, program


def needed(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed. ops/managed.sh fetches it with apt or conda.")


class Certificate:
    """Self-signed, for 127.0.0.1."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="turnkeeper-tls-"))
        self.path, self.key = self.folder / "certificate.pem", self.folder / "key.pem"
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
        name = x509.Name.from_rfc4514_string("CN=127.0.0.1")
        day = datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        builder = builder.add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), critical=False
        )
        pem = serialization.Encoding.PEM
        self.path.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
        self.key.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        self.key.chmod(0o600)
        not_as_root(self.folder)

    def postgres(self):
        return Postgres("ssl=on", f"ssl_cert_file={self.path}", f"ssl_key_file={self.key}")

    def redis(self, folder):
        port, files = free_port(), ("--tls-cert-file", self.path, "--tls-key-file", self.key)
        server = Redis(folder, "--tls-port", port, *files, "--tls-auth-clients", "no")
        server.tls_url = f"rediss://127.0.0.1:{port}/0"
        return server

    def close(self):
        shutil.rmtree(self.folder)


class PgBouncer(Server):
    """In transaction mode. With a certificate, it takes and makes only TLS connections."""

    def __init__(self, postgres, certificate=None, size=3, settings=()):
        command = [needed("pgbouncer"), "pgbouncer.ini"]
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="turnkeeper-pooler-")), free_port()
        self._query = f"?sslmode=verify-full&sslrootcert={certificate.path}" if certificate else ""
        lines = ["[databases]", f"* = host=127.0.0.1 port={postgres.port} user=postgres", "[pgbouncer]"]
        lines += ["listen_addr = 127.0.0.1", f"listen_port = {self.port}", "unix_socket_dir =", "auth_type = any"]
        lines += ["pool_mode = transaction", f"default_pool_size = {size}", "server_round_robin = 1", *settings]
        if certificate:
            lines += ["client_tls_sslmode = require", "server_tls_sslmode = require"]
            lines += [f"client_tls_cert_file = {certificate.path}", f"client_tls_key_file = {certificate.key}"]
        (self.folder / "pgbouncer.ini").write_text("\n".join([*lines, ""]))
        super().__init__(command, self.folder / "pgbouncer.log", **not_as_root(self.folder))

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}{self._query}"

    def ping(self):
        psycopg.connect(self.url()).close()

    def teardown(self):
        super().teardown()
        shutil.rmtree(self.folder)


class MinIO(Server):
    def __init__(self, folder):
        self.address = f"127.0.0.1:{free_port()}"
        user, password = "scripted-user", "not-a-real-password"
        self.environment = {"AWS_ACCESS_KEY_ID": user, "AWS_SECRET_ACCESS_KEY": password, "AWS_REGION": "us-east-1"}
        self.environment |= {"AWS_ENDPOINT_URL": f"http://{self.address}", "AWS_EC2_METADATA_DISABLED": "true"}
        own = {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": password, "MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
        command = [needed("minio"), "server", folder / "minio", "--address", self.address, "--quiet"]
        super().__init__(
            command, folder / "minio.log", env=os.environ | own | {"HOME": str(folder), "MINIO_CI_CD": "1"}
        )
        keys = {"aws_access_key_id": user, "aws_secret_access_key": password}
        self.s3 = boto3.Session(**keys).client("s3", "us-east-1", endpoint_url=f"http://{self.address}")
        self.s3.create_bucket(Bucket="files")

    def ping(self):
        urlopen(f"http://{self.address}/minio/health/cluster").close()


class RabbitMQ(Server):
    """It closes a channel that has held a message for two seconds."""

    def __init__(self, folder):
        command, self.port, mapper = [needed("rabbitmq-server")], free_port(), free_port()
        self.url = f"amqp://guest:guest@127.0.0.1:{self.port}//"
        (folder / "rabbitmq.conf").write_text(f"listeners.tcp.1 = 127.0.0.1:{self.port}\nconsumer_timeout = 2000\n")
        self._mapper = Process([needed("epmd"), "-address", "127.0.0.1", "-port", mapper], folder / "epmd.log")
        own = {"CONFIG_FILE": folder / "rabbitmq.conf", "MNESIA_BASE": folder / "rabbitmq", "LOG_BASE": folder}
        own |= {"ENABLED_PLUGINS_FILE": folder / "plugins", "NODENAME": "test@localhost", "DIST_PORT": free_port()}
        own["SERVER_ADDITIONAL_ERL_ARGS"] = (
            "-kernel inet_dist_use_interface {127,0,0,1} -rabbit channel_tick_interval 500"
        )
        environment = {f"RABBITMQ_{name}": str(value) for name, value in own.items()}
        environment |= {"HOME": str(folder), "ERL_EPMD_PORT": str(mapper)}
        super().__init__(command, folder / "rabbitmq.log", env=os.environ | environment, cwd=folder)

    def ping(self):
        socket.create_connection(("127.0.0.1", self.port)).close()

    def teardown(self):
        super().teardown()
        self._mapper.teardown()


def dump_of(settings):
    if settings.embedded:
        with closing(sqlite3.connect(settings.home / "turnkeeper.db")) as connection:
            return "\n".join(connection.iterdump())
    command = [program("pg_dump"), settings.database_url.get_secret_value()]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def dump_of_redis(server):
    server.client.config_set("rdbcompression", "no")
    server.client.save()
    return Path(server.client.config_get("dir")["dir"], "dump.rdb").read_bytes().decode("latin-1")
