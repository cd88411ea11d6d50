# From the top of the repository: docker build --file deploy/Dockerfile --tag floegate .

FROM rust:1.95-trixie AS build
WORKDIR /build
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/build/target \
    cargo build --locked --release --bin floegate \
    && install -D --strip target/release/floegate /out/floegate \
    && mkdir /out/data

# glibc, libgcc and CA certificates. It has no shell.
FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /out/floegate /usr/local/bin/floegate
# A new volume takes this folder's owner.
COPY --from=build --chown=65532:65532 /out/data /var/lib/floegate
ENV FLOEGATE_LISTEN=0.0.0.0:8181
ENV FLOEGATE_DATA_DIR=/var/lib/floegate
# A number, because Kubernetes cannot tell that a name is not root.
USER 65532:65532
EXPOSE 8181
ENTRYPOINT ["/usr/local/bin/floegate"]
CMD ["serve"]
