"""Where big values are kept outside the database: a folder, or an S3-compatible bucket."""

from __future__ import annotations

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol

from turnkeeper.errors import InvalidInput, StoreRefused, StoreUnavailable
from turnkeeper.redaction import redact
from turnkeeper.settings import Settings


class BlobStore(Protocol):
    """A path is a folder and a name."""

    def put(self, path: str, data: bytes) -> None:
        """It is whole and durable when this returns, and until then it is not there."""

    def get(self, path: str) -> bytes | None: ...

    def has(self, path: str) -> bool: ...

    def delete(self, path: str) -> None: ...

    def list(self, folder: str) -> dict[str, datetime]:
        """Each name, and when it was written."""


def open_store(settings: Settings) -> BlobStore | None:
    if settings.blob_url is None:
        return Folder(settings.home / "blobs") if settings.embedded else None
    if settings.blob_url.startswith("s3://"):
        return Bucket(settings.blob_url)
    return Folder(Path(settings.blob_url))


class Folder:
    def __init__(self, top: Path) -> None:
        self._top = top

    def __str__(self) -> str:
        return str(self._top)

    def put(self, path: str, data: bytes) -> None:
        final, draft = self._top / path, self._top / f"{path}.{secrets.token_hex(4)}"
        with self._reaching():
            final.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(data)
                _sync(draft)
                draft.replace(final)
            finally:
                draft.unlink(missing_ok=True)
            for folder in final.parents[:3]:
                _sync(folder)

    def get(self, path: str) -> bytes | None:
        with self._reaching():
            return (self._top / path).read_bytes() if self.has(path) else None

    def has(self, path: str) -> bool:
        with self._reaching():
            return (self._top / path).exists()

    def delete(self, path: str) -> None:
        with self._reaching():
            (self._top / path).unlink(missing_ok=True)

    def list(self, folder: str) -> dict[str, datetime]:
        with self._reaching():
            return {it.name: datetime.fromtimestamp(it.stat().st_mtime, UTC) for it in (self._top / folder).glob("*")}

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            lasts = error.errno in (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR)
            raise _failure(self, lasts, error.strerror) from None


class Bucket:
    """Its endpoint, region and credentials are those that boto3 finds."""

    def __init__(self, url: str) -> None:
        try:
            import boto3
            from botocore.config import Config
        except ImportError:
            raise InvalidInput("TURNKEEPER_BLOB_URL names a bucket, which needs Turnkeeper's extra `s3`.") from None
        self._url = url
        self._bucket, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix.strip('/')}/".lstrip("/")
        patience = Config(connect_timeout=5, read_timeout=15, retries={"total_max_attempts": 2, "mode": "standard"})
        self._s3: Any = boto3.Session().client("s3", config=patience)

    def __str__(self) -> str:
        return self._url

    def put(self, path: str, data: bytes) -> None:
        with self._reaching():
            self._s3.put_object(Bucket=self._bucket, Key=self._prefix + path, Body=data)

    def get(self, path: str) -> bytes | None:
        with self._reaching():
            try:
                data: bytes = self._s3.get_object(Bucket=self._bucket, Key=self._prefix + path)["Body"].read()
            except self._s3.exceptions.NoSuchKey:
                return None
        return data

    def has(self, path: str) -> bool:
        with self._reaching():
            found = self._s3.list_objects_v2(Bucket=self._bucket, Prefix=self._prefix + path, MaxKeys=1)
        return bool(found.get("Contents"))

    def delete(self, path: str) -> None:
        with self._reaching():
            self._s3.delete_object(Bucket=self._bucket, Key=self._prefix + path)

    def list(self, folder: str) -> dict[str, datetime]:
        prefix = f"{self._prefix}{folder}/"
        with self._reaching():
            pages = self._s3.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=prefix)
            return {it["Key"].removeprefix(prefix): it["LastModified"] for it in pages.search("Contents") if it}

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        from botocore import exceptions

        try:
            yield
        except exceptions.ClientError as error:
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            raise _failure(self, status < 500 and status not in (408, 409, 429), error) from None
        except exceptions.BotoCoreError as error:
            lasts = isinstance(error, exceptions.NoCredentialsError | exceptions.ParamValidationError)
            raise _failure(self, lasts, error) from None


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _failure(store: object, lasts: bool, cause: object) -> Exception:
    if lasts:
        return StoreRefused(f"The blob store at {store} cannot be used: {redact(str(cause))}")
    return StoreUnavailable(f"The blob store at {store} is unavailable: {redact(str(cause))}")
