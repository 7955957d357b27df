# `synth` with Blender, for rendering on a CPU. Build it for linux/amd64. See docs/scaling.md.
FROM python:3.13-slim-bookworm

RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        libx11-6 libxrender1 libxfixes3 libxi6 libxkbcommon0 libsm6 libgl1 \
    && rm -rf /var/lib/apt/lists/*

# Such as `ray`, or `train,export`.
ARG EXTRAS=
RUN --mount=target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt "/source${EXTRAS:+[$EXTRAS]}"

# World-writable, because `docker run --user` may select any user.
RUN useradd --uid 1000 herdsynth && install -d -m 1777 /cache /data
ENV HOME=/cache HERDSYNTH_CACHE=/cache NUMBA_CACHE_DIR=/cache/numba USER=herdsynth
USER 1000
WORKDIR /data

# PID 1 ignores SIGTERM by default. SIGINT stops a run cleanly.
STOPSIGNAL SIGINT
ENTRYPOINT ["synth"]
CMD ["--help"]
