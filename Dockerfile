FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release && install -D --strip target/release/toolcrib /out/toolcrib

FROM debian:bookworm-slim
# `toolcrib fetch` needs these.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 65532 -g 65532 /var/lib/toolcrib
COPY --from=build /out/toolcrib /usr/local/bin/
USER 65532:65532
ENV HOME=/var/lib/toolcrib
EXPOSE 8080
ENTRYPOINT ["toolcrib", "--config=/etc/toolcrib/toolcrib.toml"]
CMD ["serve", "--http=0.0.0.0:8080", "--log-format=json"]
