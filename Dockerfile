# torch's wheels bring their own CUDA libraries, so one image serves both: add `--gpus all` for a GPU.
FROM python:3.14-slim

# Triton builds its launcher with a C compiler.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev && rm -r /var/lib/apt/lists

COPY pyproject.toml README.md LICENSE /src/
COPY conf /src/conf
COPY ser /src/ser
RUN pip install --no-cache-dir /src && rm -r /src

# Open to any user, so that `--user "$(id -u)"` works with mounted folders.
RUN useradd --uid 1000 ser && mkdir -m 777 /data /cache /runs
ENV SER_DATA=/data SER_CACHE=/cache NUMBA_CACHE_DIR=/cache/numba HOME=/cache USER=ser
VOLUME ["/data", "/cache", "/runs"]
USER ser

# Runs go to runs/ below the working folder.
WORKDIR /
ENTRYPOINT ["ser"]
CMD ["train"]
