# `make image` builds this. The compiler runs natively and cross-compiles, so no emulator is needed.
ARG GO_IMAGE=golang:1.27

FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
ENV CGO_ENABLED=0 GOTOOLCHAIN=auto
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN --mount=type=cache,target=/root/.cache/go-build \
    GOOS=$TARGETOS GOARCH=$TARGETARCH build/compile.sh /out/policy-agent
RUN build/rootfs.sh /out/policy-agent /rootfs

FROM scratch
ARG VERSION
LABEL org.opencontainers.image.title=policy-agent \
      org.opencontainers.image.version=$VERSION \
      org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /rootfs /
# For a cluster whose kubeconfig specifies no certificate authority.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# For templates that name a time zone.
COPY --from=build /usr/local/go/lib/time/zoneinfo.zip /usr/share/
ENV PATH=/usr/local/bin ZONEINFO=/usr/share/zoneinfo.zip
USER 1001
ENTRYPOINT ["config-policy-controller", "controller"]
