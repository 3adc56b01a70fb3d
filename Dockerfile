FROM python:3.11-slim-bookworm

# Jobs need git 2.38 or later, and their sandbox needs bubblewrap.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap git git-lfs openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/turnkeeper turnkeeper

WORKDIR /src
COPY . .
# The pip that comes with Python 3.11 can fail to resolve extras.
# hadolint ignore=DL3013
RUN python -m pip install --no-cache-dir --upgrade pip && python -m pip install --no-cache-dir '.[all]'

WORKDIR /app
COPY examples examples
USER 10001:10001
ENV TURNKEEPER_HOME=/var/lib/turnkeeper/home \
    TURNKEEPER_HEARTBEAT_FILE=/tmp/turnkeeper-heartbeat \
    TURNKEEPER_LOG_FORMAT=json

# tini reaps the supervisors of commands, which are detached, and passes signals to the worker alone.
ENTRYPOINT ["tini", "--"]
CMD ["turnkeeper", "worker", "examples/auditor.py"]
