"""Settings, read from `TURNKEEPER_*` environment variables."""

from __future__ import annotations

import re
import secrets
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from turnkeeper import spool, times
from turnkeeper.encryption import Keys
from turnkeeper.errors import InvalidInput

HOME_NAME = ".turnkeeper"
ONE_PRIMARY = (
    "Redis Sentinel and Redis Cluster are not supported: use one server, or an address that follows the primary. "
    "It needs no replica, since runs lose nothing with it"
)


def _nearest_home() -> Path:
    here = Path.cwd()
    homes = (folder / HOME_NAME for folder in (here, *here.parents))
    return next((home for home in homes if home.is_dir()), here / HOME_NAME)


class Settings(BaseSettings):
    """Where the store is and how workers behave. An argument wins over its environment variable."""

    model_config = SettingsConfigDict(env_prefix="TURNKEEPER_", env_ignore_empty=True, frozen=True)

    database_url: SecretStr | None = None
    database_direct_url: SecretStr | None = None
    redis_url: SecretStr | None = None
    broker_url: SecretStr | None = None
    encryption_keys: SecretStr | None = None
    blob_url: str | None = None
    home: Path = Field(default_factory=_nearest_home)
    retention: Annotated[float | None, BeforeValidator(lambda it: times.optional_seconds(it, "it"))] = None

    concurrency: PositiveInt = 200
    database_connections: PositiveInt = 8
    lease_seconds: float = Field(default=10, ge=1)
    shutdown_seconds: PositiveFloat = 300

    orphan_seconds: PositiveFloat = 300
    host_seconds: PositiveFloat = 300
    grace_seconds: PositiveFloat = 5
    session_seconds: PositiveFloat = 900
    idle_sessions: int = Field(default=200, ge=0)

    max_turns: PositiveInt = 250
    max_retries: int = Field(default=30, ge=0)
    model_timeout: PositiveFloat = 600
    tool_timeout: PositiveFloat = 600

    code_version: str | None = Field(default=None, max_length=200)
    log_format: Literal["text", "json"] = "text"
    heartbeat_file: Path | None = None

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            # Pydantic's own message would repeat the value, which may hold a password.
            problems = (f"TURNKEEPER_{str(each['loc'][0]).upper()}: {each['msg']}" for each in error.errors())
            raise InvalidInput("; ".join(problems).replace("Value error, ", "")) from None
        if self.redis_url and not self.database_url:
            raise InvalidInput(
                "TURNKEEPER_REDIS_URL is set and TURNKEEPER_DATABASE_URL is not. "
                "Set both for a fleet, or neither for embedded mode."
            )

    @field_validator("database_url", "database_direct_url")
    @classmethod
    def _is_postgresql(cls, url: SecretStr | None) -> SecretStr | None:
        if url and url.get_secret_value().partition("://")[0].partition("+")[0] not in ("postgresql", "postgres"):
            raise ValueError("must start with postgresql://. Leave it unset for embedded mode, which uses SQLite")
        return url

    @field_validator("redis_url")
    @classmethod
    def _is_redis(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("redis://", "rediss://")):
            raise ValueError(f"must start with redis:// or rediss://. {ONE_PRIMARY}")
        return url

    @field_validator("broker_url")
    @classmethod
    def _has_one_address(cls, url: SecretStr | None) -> SecretStr | None:
        if url and url.get_secret_value().startswith(("sentinel://", "rediscluster")):
            raise ValueError(ONE_PRIMARY)
        return url

    @field_validator("encryption_keys")
    @classmethod
    def _are_keys(cls, listed: SecretStr | None) -> SecretStr | None:
        if listed is not None:
            Keys(listed.get_secret_value())
        return listed

    @field_validator("blob_url")
    @classmethod
    def _is_a_blob_store(cls, url: str | None) -> str | None:
        if url is not None and not re.fullmatch(r"/.*|s3://[\w.-]+(/[^?]*)?", url := url.removeprefix("file://")):
            raise ValueError("must be s3://BUCKET/PREFIX or a folder's absolute path. AWS_* variables say the rest")
        return url

    @field_validator("home")
    @classmethod
    def _is_absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()

    @property
    def embedded(self) -> bool:
        return self.database_url is None


def keys_of(settings: Settings) -> Keys:
    return Keys(settings.encryption_keys.get_secret_value()) if settings.encryption_keys else Keys()


def make_home(settings: Settings) -> Path:
    """Create the home if it is missing: private to its owner, and ignored by git."""
    try:
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (ignore := settings.home / ".gitignore").exists():
            ignore.write_text("*\n")
    except OSError as error:
        raise InvalidInput(
            f"Cannot use {settings.home} as the home: {error.strerror}. Set TURNKEEPER_HOME to a writable folder."
        ) from None
    return settings.home


def host_id(settings: Settings) -> str:
    """A host is a home with its workspaces and spools, whatever its machine or container is called."""
    path = make_home(settings) / "host"
    if not path.exists():
        from filelock import FileLock

        with FileLock(path.with_name("host.lock")):
            if not path.exists():
                spool.put(path, secrets.token_hex(6))
    return str(spool.take(path))
