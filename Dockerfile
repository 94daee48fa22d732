FROM python:3.11.14-slim-bookworm AS build
# Optional parts, with commas between them: registry, onnx.
ARG EXTRAS=registry
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY rulecast rulecast
COPY stream stream
COPY trainer trainer
RUN python -m venv /opt/rulecast \
    && /opt/rulecast/bin/pip install --no-cache-dir --constraint constraints.txt ".[$EXTRAS]"
# -I keeps /src off the path, so the kernels land in the installation.
RUN /opt/rulecast/bin/python -I -m rulecast.precompile

FROM python:3.11.14-slim-bookworm
COPY --from=build /opt/rulecast /opt/rulecast
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp rulecast \
    && install --directory --owner 10001 --group 10001 /data
ENV PATH=/opt/rulecast/bin:$PATH
USER 10001:10001
# The default for `storage`. A variable would override the settings file.
WORKDIR /data
ENTRYPOINT ["rulecast"]
CMD ["--help"]
