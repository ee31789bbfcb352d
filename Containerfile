# eclusa as a container: docker build -f Containerfile -t eclusa . (see docs/install.md)
FROM debian:12-slim AS build
COPY . /source
WORKDIR /source
RUN scripts/deps build \
    && autoreconf -i && ./configure --prefix=/usr && make -j"$(nproc)" \
    && strip eclusa

FROM debian:12-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libc-ares2 libcurl4 \
        libevent-core-2.1-7 libidn2-0 libjansson4 libmaxminddb0 libncursesw6 libnghttp2-14 \
        libpsl5 libseccomp2 libssl3 libyaml-0-2 nftables zlib1g \
    && rm -r /var/lib/apt/lists \
    && install -d -o 65532 -g 65532 -m 700 /state /keys
COPY --from=build /source/eclusa /usr/bin/eclusa
USER 65532:65532
ENV ECLUSA_HOME=/state ECLUSA_KEY_FILE=/keys/master.key
VOLUME /state /keys
EXPOSE 3128
ENTRYPOINT ["eclusa"]
CMD ["serve", "--listen", "0.0.0.0:3128"]
